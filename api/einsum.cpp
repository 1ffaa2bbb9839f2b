#include "einjit/einsum.h"

#include "api/call.h"
#include "core/pointwise.h"
#include "jit/engine.h"

namespace einjit {
namespace {

Shape result_shape(const Equation& equation, const std::vector<Shape>& shapes) {
  Shape shape = label_extents(equation, shapes);
  shape.resize(equation.output.size());
  return shape;
}

}  // namespace

void einsum(std::string_view equation, const std::vector<ConstArrayRef>& operands,
            const ArrayRef& out, const Options& options) {
  const std::vector<View> inputs = api::views_of(operands);
  const View output = api::view_of(out);
  std::vector<Shape> shapes;
  std::vector<DType> dtypes = {out.dtype};
  for (const ConstArrayRef& operand : operands) {
    shapes.push_back(operand.shape);
    dtypes.push_back(operand.dtype);
  }
  const Equation bound = bind_shapes(equation, shapes);
  const DType dtype = promote_all(dtypes);
  api::check_output(output, dtype, result_shape(bound, shapes));
  api::run_graph(jit::einsum_graph(bound, dtype), inputs, {&output, 1}, options);
}

Shape einsum_shape(std::string_view equation, const std::vector<Shape>& shapes) {
  for (const Shape& shape : shapes) {
    if (!all_known(shape)) throw ValueError("a shape has a negative size");
  }
  return result_shape(bind_shapes(equation, shapes), shapes);
}

}  // namespace einjit
