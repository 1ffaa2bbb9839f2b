#include "jit/kernel/kernel.h"

#ifdef EINJIT_HAVE_ONEDNN

#include <algorithm>
#include <array>

#include "core/error.h"
#include "jit/kernel/open_sizes.h"
#include "jit/onednn/convolution.h"
#include "jit/onednn/matmul_form.h"
#include "jit/onednn/primitive.h"
#include "jit/runtime/sync.h"

namespace einjit::jit {
namespace onednn {
namespace {

dnnl_data_type_t type_of(DType dtype) {
  if (dtype == DType::kFloat32) return dnnl_f32;
  return dtype == DType::kBFloat16 ? dnnl_bf16 : dnnl_f16;
}

Owned<dnnl_memory_desc> describe(const Library& api, const NestLoop& rows, const NestLoop& columns,
                                 int operand, DType dtype) {
  const int64_t item = item_size(dtype);
  const dnnl_dims_t extents = {rows.extent, columns.extent};
  const dnnl_dims_t strides = {rows.extent == 1 ? columns.extent : rows.strides[operand] / item,
                               columns.strides[operand] / item};
  return make(api.memory_desc_destroy, api.memory_desc_create_with_strides, 2, extents,
              type_of(dtype), strides);
}

// The one product that the primitive computes, as a nest.
Nest inner_nest(const MatmulForm& form, DType input, DType output) {
  const auto operand = [&form](int index, DType dtype) {
    return Operand{
        dtype, false, {form.m.strides[index], form.n.strides[index], form.k.strides[index]}};
  };
  Nest nest{.extents = {form.m.extent, form.n.extent, form.k.extent},
            .inputs = {operand(0, input), operand(1, input)},
            .output = operand(2, output),
            .may_accumulate = form.accumulates};
  const int left = nest.body.load(0, DType::kFloat32);
  nest.body.apply(Pointwise::kMul, DType::kFloat32, left, nest.body.load(1, DType::kFloat32));
  return nest;
}

// oneDNN has locks of its own, so primitives are made and destroyed under one that a fork takes.
class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const Library& api, const Nest& nest, MatmulForm form)
      : api_(api),
        form_(std::move(form)),
        input_type_(nest.inputs[form_.left].dtype),
        output_type_(nest.output.dtype),
        output_(static_cast<int>(nest.inputs.size())),
        fallback_(compile_portable(inner_nest(form_, input_type_, output_type_), {})) {
    entry_ = enter;
    backend_ = Backend::kOneDnn;
    cached_bytes_ = fallback_->cached_bytes();
  }

  ~MatmulKernel() override {
    const Lock lock(LockName::kOneDnn);
    primitives_ = {};
  }

  // Gives why it failed, or nothing.
  std::string prepare(bool accumulate) {
    const Lock lock(LockName::kOneDnn);
    const SingleThreaded single_threaded(api_.openmp);
    const auto left = describe(api_, form_.m, form_.k, 0, input_type_);
    const auto right = describe(api_, form_.k, form_.n, 1, input_type_);
    const auto output = describe(api_, form_.m, form_.n, 2, output_type_);
    const auto attributes = make_attributes(api_, accumulate);
    if (!left || !right || !output || !attributes) return "oneDNN refuses these layouts";
    Primitive& primitive = primitives_[accumulate];
    primitive.description =
        make(api_.primitive_desc_destroy, api_.matmul_primitive_desc_create, api_.engine,
             left.get(), right.get(), nullptr, output.get(), attributes.get());
    if (std::string failure = primitive.generate(api_, "product"); !failure.empty()) return failure;
    scratch_bytes_ = std::max(scratch_bytes_, primitive.scratch_bytes(api_));
    cached_bytes_ += kPrimitiveBytes;
    return "";
  }

 private:
  bool is_aligned(const std::array<char*, 3>& operands) const {
    const auto address = [&](int index) { return reinterpret_cast<uintptr_t>(operands[index]); };
    return (address(0) | address(1)) % item_size(input_type_) == 0 &&
           address(2) % item_size(output_type_) == 0;
  }

  void run(char* const* pointers, bool accumulate) const {
    const SingleThreaded single_threaded(api_.openmp);
    char* scratch = scratch_bytes_ > 0 ? pointers[output_ + 1] : nullptr;
    std::array<std::optional<Execution>, 2> executions;
    walk_product(form_.outer, pointers[form_.left], pointers[form_.right], pointers[output_],
                 accumulate, [&](const char* left, const char* right, char* output, bool adds) {
                   const std::array operands = {const_cast<char*>(left), const_cast<char*>(right),
                                                output};
                   auto& execution = executions[adds];
                   if (!execution) execution.emplace(api_, primitives_[adds], scratch);
                   if (is_aligned(operands) && execution->run(operands)) return;
                   (*fallback_)(operands.data(), adds);
                 });
  }

  static void enter(char* const* pointers, int64_t accumulate, const Kernel* self) {
    static_cast<const MatmulKernel*>(self)->run(pointers, accumulate != 0);
  }

  const Library& api_;
  MatmulForm form_;
  DType input_type_;
  DType output_type_;
  int output_;
  // For misaligned operands, and for when oneDNN runs out of memory: a kernel cannot fail.
  KernelPtr fallback_;
  std::array<Primitive, 2> primitives_;  // One overwrites the output, the other adds to it.
};

}  // namespace
}  // namespace onednn

KernelPtr compile_onednn(const Nest& nest, const Target& target, std::string& declined) {
  if (has_open_sizes(nest)) {
    declined = "it has open sizes";
    return nullptr;
  }
  if (const auto windows = onednn::convolution_form(nest, target))
    return onednn::compile_convolution(nest, *windows, declined);
  const auto form = onednn::matmul_form(nest, target);
  if (!form) {
    declined = "not a matrix product in types and layouts that oneDNN runs here";
    return nullptr;
  }
  const onednn::Library& api = onednn::library();
  if (!api.engine) {
    declined = "oneDNN is " + api.status;
    return nullptr;
  }
  auto kernel = std::make_shared<onednn::MatmulKernel>(api, nest, *form);
  std::string failure = kernel->prepare(false);
  if (failure.empty() && form->accumulates) failure = kernel->prepare(true);
  if (failure.empty()) return kernel;
  declined = std::move(failure);
  return nullptr;
}

}  // namespace einjit::jit

#else

einjit::jit::KernelPtr einjit::jit::compile_onednn(const Nest& /*nest*/, const Target& /*target*/,
                                                   std::string& declined) {
  declined = "oneDNN is " + onednn_status();
  return nullptr;
}

#endif
