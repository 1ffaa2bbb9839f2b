#include "jit/kernel/kernel.h"

#ifdef EINJIT_HAVE_ONEDNN

#include <algorithm>
#include <array>
#include <string_view>

#include "core/error.h"
#include "jit/onednn/library.h"
#include "jit/onednn/matmul_form.h"
#include "jit/runtime/sync.h"

namespace einjit::jit {
namespace onednn {
namespace {

// oneDNN does not tell a primitive's size. Each maps several code buffers of 256 KiB.
constexpr int64_t kPrimitiveBytes = int64_t{1} << 20;
constexpr int kArgumentCount = 4;
constexpr std::array<int, kArgumentCount> kArguments = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS,
                                                        DNNL_ARG_DST, DNNL_ARG_SCRATCHPAD};
constexpr std::array<dnnl_query_t, kArgumentCount> kQueries = {
    dnnl_query_src_md, dnnl_query_weights_md, dnnl_query_dst_md, dnnl_query_scratchpad_md};

template <class Object>
using Owned = std::unique_ptr<Object, dnnl_status_t (*)(Object*)>;

// Calls one of oneDNN's constructors. Null if it fails.
template <class Object, class... Parameters, class... Arguments>
Owned<Object> make(dnnl_status_t (*destroy)(Object*),
                   dnnl_status_t (*create)(Object**, Parameters...), Arguments... arguments) {
  Object* object = nullptr;
  return {create(&object, arguments...) == dnnl_success ? object : nullptr, destroy};
}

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

Owned<dnnl_primitive_attr> make_attributes(const Library& api, bool accumulate) {
  auto attributes = make(api.primitive_attr_destroy, api.primitive_attr_create);
  const auto post_ops = make(api.post_ops_destroy, api.post_ops_create);
  const bool ready =
      attributes && post_ops &&
      (!accumulate ||
       api.post_ops_append_sum(post_ops.get(), 1, 0, dnnl_data_type_undef) == dnnl_success) &&
      api.primitive_attr_set_post_ops(attributes.get(), post_ops.get()) == dnnl_success &&
      // The default scratchpad belongs to the creating thread.
      api.primitive_attr_set_scratchpad_mode(attributes.get(), dnnl_scratchpad_mode_user) ==
          dnnl_success &&
      // The default comes from the environment, and may allow rounding to fewer bits.
      api.primitive_attr_set_fpmath_mode(attributes.get(), dnnl_fpmath_mode_strict) == dnnl_success;
  if (!ready) attributes.reset();
  return attributes;
}

struct Primitive {
  Owned<dnnl_primitive_desc> description{nullptr, nullptr};
  Owned<dnnl_primitive> code{nullptr, nullptr};

  const_dnnl_memory_desc_t layout(const Library& api, int argument) const {
    return api.primitive_desc_query_md(description.get(), kQueries[argument], 0);
  }
};

// One call's use of a primitive. oneDNN's streams and memory objects are not shared by threads.
class Execution {
 public:
  Execution(const Library& api, const Primitive& primitive, char* scratch)
      : api_(api),
        code_(primitive.code.get()),
        stream_(make(api.stream_destroy, api.stream_create, api.engine, dnnl_stream_default_flags)),
        memories_{wrap(primitive, 0, nullptr), wrap(primitive, 1, nullptr),
                  wrap(primitive, 2, nullptr), wrap(primitive, 3, scratch)} {}

  bool run(const std::array<char*, 3>& operands) const {
    std::array<dnnl_exec_arg_t, kArgumentCount> arguments{};
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!memories_[i]) return false;
      if (i < operands.size()) api_.memory_set_data_handle(memories_[i].get(), operands[i]);
      arguments[i] = {kArguments[i], memories_[i].get()};
    }
    return stream_ && api_.primitive_execute(code_, stream_.get(), kArgumentCount,
                                             arguments.data()) == dnnl_success;
  }

 private:
  Owned<dnnl_memory> wrap(const Primitive& primitive, int argument, void* data) const {
    return make(api_.memory_destroy, api_.memory_create, primitive.layout(api_, argument),
                api_.engine, data);
  }

  const Library& api_;
  dnnl_primitive_t code_;
  Owned<dnnl_stream> stream_;
  std::array<Owned<dnnl_memory>, kArgumentCount> memories_;
};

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
    auto& [description, code] = primitives_[accumulate];
    description = make(api_.primitive_desc_destroy, api_.matmul_primitive_desc_create, api_.engine,
                       left.get(), right.get(), nullptr, output.get(), attributes.get());
    if (!description) return "oneDNN has no implementation of this product";
    const char* name = "";
    api_.primitive_desc_query(description.get(), dnnl_query_impl_info_str, 0,
                              static_cast<void*>(&name));
    if (std::string_view(name).find("ref") != std::string_view::npos) {
      return concat("oneDNN has only reference code for this product (", name, ")");
    }
    code = make(api_.primitive_destroy, api_.primitive_create, description.get());
    if (!code) return "oneDNN could not generate code for this product";
    const size_t scratch = api_.memory_desc_get_size(primitives_[accumulate].layout(api_, 3));
    scratch_bytes_ = std::max(scratch_bytes_, static_cast<int64_t>(scratch));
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
