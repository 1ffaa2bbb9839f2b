#ifdef EINJIT_HAVE_ONEDNN

#include "jit/onednn/primitive.h"

#include "core/error.h"

namespace einjit::jit::onednn {
namespace {

constexpr std::array kArguments = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST,
                                   DNNL_ARG_SCRATCHPAD};
constexpr std::array kQueries = {dnnl_query_src_md, dnnl_query_weights_md, dnnl_query_dst_md,
                                 dnnl_query_scratchpad_md};

}  // namespace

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

std::string Primitive::generate(const Library& api, std::string_view what) {
  if (!description) return concat("oneDNN has no implementation of this ", what);
  const std::string_view name = implementation(api);
  if (name.find("ref") != std::string_view::npos)
    return concat("oneDNN has only reference code for this ", what, " (", name, ")");
  code = make(api.primitive_destroy, api.primitive_create, description.get());
  return code ? "" : concat("oneDNN could not generate code for this ", what);
}

std::string_view Primitive::implementation(const Library& api) const {
  const char* name = "";
  api.primitive_desc_query(description.get(), dnnl_query_impl_info_str, 0,
                           static_cast<void*>(&name));
  return name;
}

const_dnnl_memory_desc_t Primitive::layout(const Library& api, int argument) const {
  return api.primitive_desc_query_md(description.get(), kQueries.at(argument), 0);
}

int64_t Primitive::bytes_of(const Library& api, int argument) const {
  return static_cast<int64_t>(api.memory_desc_get_size(layout(api, argument)));
}

Execution::Execution(const Library& api, const Primitive& primitive, char* scratch)
    : api_(api),
      code_(primitive.code.get()),
      stream_(make(api.stream_destroy, api.stream_create, api.engine, dnnl_stream_default_flags)),
      memories_{wrap(primitive, 0, nullptr), wrap(primitive, 1, nullptr),
                wrap(primitive, 2, nullptr), wrap(primitive, 3, scratch)} {}

bool Execution::run(const std::array<char*, 3>& operands) const {
  std::array<dnnl_exec_arg_t, kArguments.size()> arguments{};
  int count = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (i < operands.size() && operands[i] == nullptr) continue;
    if (!memories_[i]) return false;
    if (i < operands.size()) api_.memory_set_data_handle(memories_[i].get(), operands[i]);
    arguments[count++] = {kArguments[i], memories_[i].get()};
  }
  return stream_ &&
         api_.primitive_execute(code_, stream_.get(), count, arguments.data()) == dnnl_success;
}

Owned<dnnl_memory> Execution::wrap(const Primitive& primitive, int argument, void* data) const {
  return make(api_.memory_destroy, api_.memory_create, primitive.layout(api_, argument),
              api_.engine, data);
}

}  // namespace einjit::jit::onednn

#endif
