#include <algorithm>
#include <string>
#include <utility>

#include "core/error.h"
#include "jit/kernel/epilogue.h"
#include "jit/kernel/kernel.h"
#include "jit/kernel/lane_type.h"
#include "jit/kernel/open_sizes.h"
#include "jit/x64/generated_kernel.h"
#include "jit/x64/loop_nest.h"
#include "jit/x64/split_complex.h"

namespace einjit::jit {
namespace x64 {
namespace {

KernelPtr generate(const Nest& nest, const Tiling& tiling, Isa isa, DType lane,
                   const Expr* epilogue = nullptr) {
  const bool avx512 = isa == Isa::kAvx512;
  const int width = tiling.vector_axis < 0 ? 16 : std::min(tiling.vector_bytes, avx512 ? 64 : 32);
  const VectorFormat format = {avx512, real_of(lane) == DType::kFloat64, width};
  const auto install = [&](const Nest& numbered, const Tiling& its_tiling, Arguments arguments) {
    const Assembler::Image image = emit_nest(numbered, epilogue, its_tiling, format, arguments);
    return install_kernel(image, std::move(arguments));
  };
  if (!has_open_sizes(nest, tiling)) return install(nest, tiling, Arguments(0));
  Nest numbered = nest;
  Tiling its_tiling = tiling;
  const int sizes = number_open_sizes(numbered, its_tiling);
  return install(numbered, its_tiling, Arguments(sizes));
}

Nest as_copy_of(DType lane, Nest nest) {
  nest.inputs[nest.body.nodes[0].args[0]].dtype = lane;
  nest.body.nodes[0].dtype = lane;
  nest.output.dtype = lane;
  return nest;
}

bool has_complex_inside(const Nest& nest, DType lane) {
  const auto is_of_complex = [](const auto& value) { return is_complex(value.dtype); };
  return !is_complex(lane) && (std::ranges::any_of(nest.inputs, is_of_complex) ||
                               std::ranges::any_of(nest.body.nodes, is_of_complex));
}

Nest in_real_parts(Nest nest) {
  nest.body = split_complex(nest.body, nest.inputs);
  return nest;
}

template <class Generate>
KernelPtr unless_declined(std::string& declined, Generate generate) {
  try {
    return generate();
  } catch (const Declined& reason) {
    declined = reason.what();
  } catch (const Xbyak::Error& error) {
    if (static_cast<int>(error) != Xbyak::ERR_CODE_IS_TOO_BIG)
      throw InternalError(concat("Xbyak: ", error.what()));
    declined = "its code is too large";
  }
  return nullptr;
}

}  // namespace
}  // namespace x64

KernelPtr compile_xbyak(const Nest& nest, const Tiling& tiling, Isa isa, std::string& declined) {
  const bool folds = x64::folds_anything(nest);
  const std::optional<DType> lane = lane_type(nest.body, nest.inputs, nest.output, folds);
  return x64::unless_declined(declined, [&] {
    if (isa == Isa::kPortable) throw x64::Declined("no vector instructions to generate");
    if (tiling.vector_axis >= 0 && has(nest.output.repeating_axes(), tiling.vector_axis))
      throw x64::Declined("the lanes of one vector might go to the same element");
    if (!lane) throw x64::Declined("its types do not fit vector lanes");
    if (folds && is_complex(*lane) && (nest.fold == Fold::kMax || nest.fold == Fold::kMin)) {
      throw x64::Declined("complex values are not ordered lane by lane");
    }
    if (item_size(*lane) == item_size(nest.output.dtype) &&
        is_plain_copy(nest.body, nest.inputs, nest.output, folds)) {
      return x64::generate(x64::as_copy_of(*lane, nest), tiling, isa, *lane);
    }
    if (x64::has_complex_inside(nest, *lane))
      return x64::generate(x64::in_real_parts(nest), tiling, isa, *lane);
    return x64::generate(nest, tiling, isa, *lane);
  });
}

KernelPtr compile_with_epilogue(const Nest& nest, const Expr& epilogue, const Tiling& tiling,
                                Isa isa, std::string& declined) {
  return x64::unless_declined(declined, [&] {
    if (!x64::folds_anything(nest) || tiling.vector_axis < 0)
      throw x64::Declined("it has no vectors of sums");
    return x64::generate(nest, tiling, isa, nest.body.dtype(), &epilogue);
  });
}

}  // namespace einjit::jit
