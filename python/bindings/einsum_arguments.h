#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ops/einsum/build.h"
#include "python/bindings/borrowed_array.h"
#include "python/bindings/host.h"

namespace einjit::python {

// Arguments in the vectorcall convention: the keywords' values follow the positional ones.
struct RawArguments {
  PyObject* const* values;
  Py_ssize_t positional;
  PyObject* keyword_names;
};

enum class ResultOrder : uint8_t { kKeep, kC, kFortran, kAny };

// einsum's arguments, checked one by one but not against each other. It borrows from the call.
class EinsumArguments {
 public:
  EinsumArguments(const RawArguments& raw, bool optimize_by_default);

  size_t operand_count() const { return operand_count_; }
  PyObject* operand(size_t index) const { return first_operand_[index * operand_step_]; }

  // Whether a label of the sublist form is too large for the engine's.
  bool has_huge_label() const { return has_huge_label_; }

  Equation equation_for(std::span<const Dims> shapes) const;
  std::optional<ContractionPath> path() const;
  // The positions in each step, as they were given. Empty without an explicit path.
  std::vector<std::vector<int64_t>> written_path() const;

  // Makes the path that of `optimizer`.
  void ask_optimizer(const RawArguments& raw);

  // Adds all but the operands, `out` and `dtype`.
  void add_to(CallKey& key) const;

  PyObject* out = nullptr;
  PyObject* dtype = nullptr;
  PyObject* optimizer = nullptr;  // An object given as `optimize`, which finds paths.
  ResultOrder order = ResultOrder::kKeep;
  int casting;  // An NPY_CASTING.
  bool optimize;
  int gopt_level = 2;
  bool highest_precision = false;
  std::optional<int64_t> memory_limit;
  std::optional<double> largest_intermediate;  // The size in optimize=(name, size).

 private:
  WrittenEquation written_equation() const;
  void read_subscripts(const RawArguments& raw);
  void read_sublist(PyObject* sublist);
  void read_keyword(PyObject* name, PyObject* value);
  void read_optimize(PyObject* value);
  void read_path(std::span<PyObject* const> steps);

  PyObject* const* first_operand_ = nullptr;
  size_t operand_step_ = 1;
  size_t operand_count_ = 0;
  std::string_view text_;
  // Lists of numbers, each followed by a mark that ends it.
  std::vector<int64_t> sublists_;
  std::vector<int64_t> path_steps_;
  bool has_path_ = false;
  bool has_huge_label_ = false;
};

// These serve a subgraph's options as well. None gives the default.
int read_gopt_level(PyObject* value);
bool read_is_highest_precision(PyObject* value);
std::optional<int64_t> read_memory_limit(PyObject* value);

}  // namespace einjit::python
