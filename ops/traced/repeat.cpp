#include "ops/traced/repeat.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>

#include "ops/traced/unpack.h"

namespace einjit::ops {
namespace {

void require_of_loop(bool condition, const char* problem) {
  if (!condition) throw ValueError(concat("the loop is malformed: ", problem));
}

ValueInfo type_in_loop(const ValueInfo& info) {
  require_of_loop(all_known(info.shape) && !is_half(info.dtype), "a value has no size, or is half");
  return {info.dtype, Dims(info.shape)};
}

bool have_one_type(const ValueInfo& a, const ValueInfo& b) {
  return a.dtype == b.dtype && Dims(a.shape) == Dims(b.shape);
}

[[noreturn]] void refuse_rolled() { throw TypeError("a rolled loop can only be run"); }

}  // namespace

int64_t Repeat::Form::offset_of_kept(size_t state, int64_t age) const {
  return offsets[state] + (age * round_up(bytes[state], Unpack::kAlignment));
}

void Repeat::fields(Fields& field) {
  field("body", body);
  field("turns", turns);
  field("lags", lags);
  field("kept", kept);
  field("tables", tables);
  field("lists", lists);
}

void Repeat::validate() const {
  require_of_loop(body && turns > 0 && turns < INT32_MAX && tables >= 0 && lists >= 0 &&
                      lags.size() == kept.size() && lags.size() <= body->outputs.size(),
                  "its counts are out of range");
  const auto fits = [&](int64_t count) { return count >= 0 && count <= turns; };
  require_of_loop(
      std::ranges::all_of(lags, fits) && std::ranges::all_of(kept, fits) &&
          std::reduce(lags.begin(), lags.end()) + tables + lists <= std::ssize(body->inputs),
      "its body has too few inputs");
}

Repeat::Form Repeat::form_for(Infos inputs) const {
  Form form;
  form.first_fixed = std::reduce(lags.begin(), lags.end());
  form.first_list = body->inputs.size() - lists;
  form.first_table = form.first_list - tables;
  expect_inputs(inputs, form.first_list + (lists * turns));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i >= form.first_list && (i - form.first_list) % turns != 0) {
      require_of_loop(have_one_type(*inputs[i], form.inputs.back()), "a list's members differ");
      continue;
    }
    Sizes& shape = form.inputs.emplace_back(type_in_loop(*inputs[i])).shape;
    if (i < form.first_table || i >= form.first_list) continue;
    require_of_loop(!shape.empty() && shape[0] == turns, "a table needs a row for each turn");
    shape.erase(shape.begin());
  }
  const std::vector<ValueInfo> infos = infer_graph(*body, form.inputs);
  auto earlier = form.inputs.begin();
  for (size_t i = 0; i < body->outputs.size(); ++i) {
    const ValueInfo& output = form.outputs.emplace_back(type_in_loop(infos[body->outputs[i]]));
    const bool is_state = i < lags.size();
    for (int64_t lag = 0; is_state && lag < lags[i]; ++lag)
      require_of_loop(have_one_type(*earlier++, output), "a state changes its type");
    const int64_t bytes = checked_mul(element_count(Dims(output.shape)), item_size(output.dtype));
    require_of_loop(checked_mul(bytes, turns) < (int64_t{1} << 62) - form.result_bytes,
                    "its values are too large");
    form.bytes.push_back(bytes);
    form.offsets.push_back(form.result_bytes);
    form.result_bytes = is_state ? form.offset_of_kept(i, kept[i])
                                 : form.result_bytes + round_up(bytes * turns, Unpack::kAlignment);
  }
  return form;
}

ValueInfo Repeat::infer(Infos inputs) const {
  return Unpack::vector_of(form_for(inputs).result_bytes);
}

Tensor Repeat::evaluate(Tensors inputs, const ValueInfo& result) const {
  std::vector<ValueInfo> infos;
  std::vector<const ValueInfo*> types;
  infos.reserve(inputs.size());
  for (const Tensor& input : inputs)
    types.push_back(&infos.emplace_back(ValueInfo{input.dtype, input.shape}));
  const Form form = form_for(types);
  Tensor packed = Tensor::zeros(result.dtype, result.shape);
  std::deque<Tensor> operands(inputs.begin(), inputs.begin() + static_cast<int>(form.first_table));
  for (int64_t turn = 0; turn < turns; ++turn) {
    std::vector<View> views;
    for (const Tensor& operand : operands) views.push_back(operand.view());
    for (size_t i = form.first_table; i < form.first_list; ++i) {
      const View table = inputs[i].view();
      views.push_back({table.data + (turn * table.layout.strides[0]),
                       dense_layout(table.layout.dtype, Dims(form.inputs[i].shape))});
    }
    for (int list = 0; list < lists; ++list)
      views.push_back(inputs[form.first_list + (list * turns) + turn].view());
    const std::vector<Tensor> outputs = interpret(*body, views);
    int64_t latest = 0;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto store = [&](int64_t offset) {
        std::memcpy(packed.data.get() + offset, outputs[i].data.get(), form.bytes[i]);
      };
      if (i >= lags.size()) {
        store(form.offsets[i] + (turn * form.bytes[i]));
        continue;
      }
      if (turns - 1 - turn < kept[i]) store(form.offset_of_kept(i, turns - 1 - turn));
      operands.insert(operands.begin() + latest, outputs[i]);
      latest += lags[i];
      operands.erase(operands.begin() + latest);
    }
  }
  return packed;
}

ValueId Repeat::vjp(Derivation& /*node*/, ValueId /*cotangent*/, int /*input*/) { refuse_rolled(); }
ValueId Repeat::jvp(Derivation& /*node*/, Tangents /*tangents*/) { refuse_rolled(); }
ValueId Repeat::batch(Batching& /*node*/) { refuse_rolled(); }

}  // namespace einjit::ops
