#pragma once

#include "ops/rules.h"

namespace einjit::ops {

// Runs `body` for `turns` turns. The inputs are, in order:
//
//   states   For each, its `lags` values from before the first turn, the latest first.
//   fixed    The same in every turn.
//   tables   Each has a row for each turn.
//   lists    Each is `turns` inputs, one for each turn.
//
// The body takes the same, but one row of a table and one member of a list. It gives the next value
// of each state, and then a row of each history. The result, which Unpack takes apart, has each
// state's last `kept` values, the latest first, and then the histories.
struct Repeat {
  GraphPtr body;
  int64_t turns = 0;
  Dims lags;
  Dims kept;
  int tables = 0;
  int lists = 0;

  struct Form {
    std::vector<ValueInfo> inputs;  // Of the body.
    std::vector<ValueInfo> outputs;
    Dims bytes;    // Of each output.
    Dims offsets;  // Where the result has its first value or row.
    int64_t result_bytes = 0;
    size_t first_fixed = 0;
    size_t first_table = 0;
    size_t first_list = 0;

    int64_t offset_of_kept(size_t state, int64_t age) const;
  };
  Form form_for(Infos inputs) const;

  void fields(Fields& field);
  void validate() const;
  ValueInfo infer(Infos inputs) const;
  Tensor evaluate(Tensors inputs, const ValueInfo& result) const;

  // Loops are rolled last, just before a graph runs.
  static ValueId vjp(Derivation& node, ValueId cotangent, int input);
  static ValueId jvp(Derivation& node, Tangents tangents);
  static ValueId batch(Batching& node);
};

}  // namespace einjit::ops
