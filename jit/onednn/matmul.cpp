#include "jit/kernel/kernel.h"

#ifdef EINJIT_HAVE_ONEDNN

#include <algorithm>
#include <array>
#include <cstring>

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
  switch (dtype) {
    case DType::kBFloat16:
      return dnnl_bf16;
    case DType::kFloat16:
      return dnnl_f16;
    case DType::kInt8:
      return dnnl_s8;
    case DType::kUInt8:
      return dnnl_u8;
    case DType::kInt32:
      return dnnl_s32;
    default:
      return dnnl_f32;
  }
}

dnnl_format_tag_t panel_format(int64_t width, DType dtype) {
  constexpr std::array kOfPairs = {dnnl_BA16a16b2a, dnnl_BA16a32b2a, dnnl_BA16a48b2a,
                                   dnnl_BA16a64b2a};
  constexpr std::array kOfFours = {dnnl_BA16a16b4a, dnnl_BA16a32b4a, dnnl_BA16a48b4a,
                                   dnnl_BA16a64b4a};
  return (is_byte(dtype) ? kOfFours : kOfPairs).at((width / kTileSide) - 1);
}

// The one product that the primitive computes, as a nest.
Nest inner_nest(const MatmulForm& form, const std::array<DType, 3>& types, DType sum) {
  Nest nest{
      .inputs = {{types[0]}, {types[1]}}, .output = {types[2]}, .may_accumulate = form.accumulates};
  for (const NestLoop& loop : form.inner) {
    nest.extents.push_back(loop.extent);
    nest.inputs[0].strides.push_back(loop.strides[0]);
    nest.inputs[1].strides.push_back(loop.strides[1]);
    nest.output.strides.push_back(loop.strides[2]);
  }
  const int left = nest.body.load(0, sum);
  nest.body.apply(Pointwise::kMul, sum, left, nest.body.load(1, sum));
  return nest;
}

void copy_lines(const Lines& lines, const char* from, int64_t from_pitch, char* to,
                int64_t to_pitch) {
  for (int64_t i = 0; i < lines.count; ++i)
    std::memcpy(to + (i * to_pitch), from + (i * from_pitch), lines.bytes);
}

// oneDNN has locks of its own, so primitives are made and destroyed under one that a fork takes.
class MatmulKernel final : public Kernel {
 public:
  MatmulKernel(const Library& api, const Nest& nest, MatmulForm form, const Target& target)
      : api_(api),
        form_(std::move(form)),
        types_{nest.inputs[form_.left].dtype, nest.inputs[form_.right].dtype, nest.output.dtype},
        output_(static_cast<int>(nest.inputs.size())),
        fallback_(compile_portable(inner_nest(form_, types_, nest.body.dtype()), {})) {
    entry_ = enter;
    backend_ = Backend::kOneDnn;
    cached_bytes_ = fallback_->cached_bytes();
    for (int i = 0; i < 3; ++i) {
      lines_[i] = lines_of(form_, i, item_size(types_[i]));
      if (!target.leaves_to_onednn(types_[0]) || lines_[i].is_dense()) continue;
      dense_copy_at_[i] = copies_bytes_;
      copies_bytes_ += round_up(lines_[i].count * lines_[i].bytes, kLineBytes);
    }
  }

  ~MatmulKernel() override {
    const Lock lock(LockName::kOneDnn);
    primitives_ = {};
  }

  // Gives why it failed, or nothing.
  std::string prepare(bool accumulate) {
    const Lock lock(LockName::kOneDnn);
    const SingleThreaded single_threaded(api_.openmp);
    const auto left = describe(form_.m, form_.k, 0);
    const auto right = describe(form_.k, form_.n, 1);
    const auto output = describe(form_.m, form_.n, 2);
    const auto attributes = make_attributes(api_, accumulate);
    if (!left || !right || !output || !attributes) return "oneDNN refuses these layouts";
    Primitive& primitive = primitives_[accumulate];
    primitive.description =
        make(api_.primitive_desc_destroy, api_.matmul_primitive_desc_create, api_.engine,
             left.get(), right.get(), nullptr, output.get(), attributes.get());
    if (std::string failure = primitive.generate(api_, "product"); !failure.empty()) return failure;
    // With vectors it makes signed bytes unsigned, corrects the sums in float32, and wants those
    // corrections beside the panels.
    const bool needs_tiles = form_.panel_width > 0 || types_[0] == DType::kInt8;
    if (needs_tiles && primitive.implementation(api_).find("amx") == std::string::npos)
      return "oneDNN does not run so small a product on AMX";
    scratch_bytes_ = std::max(scratch_bytes_, copies_bytes_ + primitive.scratch_bytes(api_));
    cached_bytes_ += kPrimitiveBytes;
    return "";
  }

 private:
  Owned<dnnl_memory_desc> describe(const NestLoop& rows, const NestLoop& columns,
                                   int operand) const {
    const DType dtype = types_[operand];
    const dnnl_dims_t extents = {rows.extent, columns.extent};
    if (operand == 1 && form_.panel_width > 0) {
      return make(api_.memory_desc_destroy, api_.memory_desc_create_with_tag, 2, extents,
                  type_of(dtype), panel_format(form_.panel_width, dtype));
    }
    const Lines& lines = lines_[operand];
    const int64_t pitch = (dense_copy_at_[operand] ? lines.bytes : lines.pitch) / item_size(dtype);
    const dnnl_dims_t strides = {lines.are_columns ? 1 : pitch, lines.are_columns ? pitch : 1};
    return make(api_.memory_desc_destroy, api_.memory_desc_create_with_strides, 2, extents,
                type_of(dtype), strides);
  }

  bool multiply(const Execution& execution, const std::array<char*, 3>& operands, char* scratch,
                bool accumulate) const {
    std::array given = operands;
    for (int i = 0; i < 3; ++i) {
      if (reinterpret_cast<uintptr_t>(operands[i]) % item_size(types_[i]) != 0) return false;
      if (!dense_copy_at_[i]) continue;
      given[i] = scratch + dense_copy_at_[i].value_or(0);
      if (i < 2 || accumulate)
        copy_lines(lines_[i], operands[i], lines_[i].pitch, given[i], lines_[i].bytes);
    }
    if (!execution.run(given)) return false;
    if (dense_copy_at_[2])
      copy_lines(lines_[2], given[2], lines_[2].bytes, operands[2], lines_[2].pitch);
    return true;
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
                   if (!execution)
                     execution.emplace(api_, primitives_[adds], scratch + copies_bytes_);
                   if (multiply(*execution, operands, scratch, adds)) return;
                   (*fallback_)(operands.data(), adds);
                 });
  }

  static void enter(char* const* pointers, int64_t accumulate, const Kernel* self) {
    static_cast<const MatmulKernel*>(self)->run(pointers, accumulate != 0);
  }

  const Library& api_;
  MatmulForm form_;
  std::array<DType, 3> types_;
  int output_;
  std::array<Lines, 3> lines_;
  // Its code for AMX takes only dense matrices, so others pass through scratch memory.
  std::array<std::optional<int64_t>, 3> dense_copy_at_;
  int64_t copies_bytes_ = 0;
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
  auto kernel = std::make_shared<onednn::MatmulKernel>(api, nest, *form, target);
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
