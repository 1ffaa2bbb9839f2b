#include <vector>

#include "jit/freeze/passes.h"
#include "jit/freeze/rewriter.h"

namespace einjit::jit {

namespace {

bool takes_bits_apart(const FrozenValues& values, ValueId id) {
  const Op& op = *values.node(id).op;
  const OpKind kind = op.kind();
  const ValueInfo& info = values.info(id);
  return is_integer(info.dtype) && bytes_of(info) > kSmallBytes &&
         (is_view(op) || kind == OpKind::kElemwise || kind == OpKind::kTypeCvt ||
          kind == OpKind::kConcat);
}

}  // namespace

// From the results back, so that what is stored is the last value of each piece of work. Integers
// that are being unpacked into something larger stay packed.
void hoist_work(Freezing& state) {
  Rewriter rewriter(state);
  const FrozenValues& values = rewriter.values();
  std::vector<bool> is_read(values.size());
  std::vector<bool> is_being_unpacked(values.size());
  for (const ValueId output : state.graph.outputs) is_read[output] = true;
  for (ValueId id = values.size() - 1; id >= 0; --id) {
    const Node& node = values.node(id);
    if (!is_read[id] || node.op->is_input()) continue;
    if (!is_view(*node.op) && !is_being_unpacked[id] && values.may_be_stored(id))
      rewriter.replace(id, rewriter.prepare(values.recipe_of(id), values.info(id)));
    if (rewriter[id] != kNoValue) continue;
    const bool passes_on = is_being_unpacked[id] || (values.is_fixed(id) && !is_view(*node.op));
    for (const ValueId input : node.inputs) {
      is_read[input] = true;
      if (passes_on && takes_bits_apart(values, input)) is_being_unpacked[input] = true;
    }
  }
  rewriter.run([](ValueId) {});
}

}  // namespace einjit::jit
