#include "python/bindings/einsum_arguments.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "core/error.h"
#include "python/bindings/fallbacks.h"
#include "python/bindings/numpy_api.h"

namespace einjit::python {
namespace {

constexpr int64_t kEndOfList = -2;
constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

std::string_view text_of(PyObject* string) {
  if (PyUnicode_IS_COMPACT_ASCII(string)) {
    return {static_cast<const char*>(PyUnicode_DATA(string)),
            static_cast<size_t>(PyUnicode_GET_LENGTH(string))};
  }
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string, &size);
  if (!text) throw PythonError();
  return {text, static_cast<size_t>(size)};
}

bool is_text(PyObject* value, std::string_view text) {
  return PyUnicode_Check(value) && text_of(value) == text;
}

// A copy, since reading an item may run Python code that changes a list.
Ref tuple_of(PyObject* sequence) { return Ref(PySequence_Tuple(sequence)); }

std::span<PyObject* const> items_of(const Ref& tuple) {
  return {PySequence_Fast_ITEMS(tuple.get()), static_cast<size_t>(PyTuple_GET_SIZE(tuple.get()))};
}

// Saturates.
int64_t read_integer(PyObject* value, const char* role) {
  if (!PyIndex_Check(value) || (PyArray_Check(value) && PyArray_NDIM(as_array(value)) > 0)) {
    throw TypeError(concat(role, " must be an integer, not ", repr_of(value)));
  }
  const Py_ssize_t number = PyNumber_AsSsize_t(value, nullptr);
  if (number == -1 && PyErr_Occurred()) throw PythonError();
  return number;
}

std::vector<std::vector<int64_t>> split_lists(const std::vector<int64_t>& marked) {
  std::vector<std::vector<int64_t>> lists;
  for (auto first = marked.begin(); first != marked.end();) {
    const auto last = std::find(first, marked.end(), kEndOfList);
    lists.emplace_back(first, last);
    first = last + 1;
  }
  return lists;
}

ResultOrder read_order(PyObject* value) {
  NPY_ORDER order = NPY_KEEPORDER;
  if (!PyArray_OrderConverter(value, &order)) throw PythonError();
  if (order == NPY_KEEPORDER) return ResultOrder::kKeep;
  if (order == NPY_ANYORDER) return ResultOrder::kAny;
  return order == NPY_CORDER ? ResultOrder::kC : ResultOrder::kFortran;
}

NPY_CASTING read_casting(PyObject* value) {
  NPY_CASTING casting = NPY_SAFE_CASTING;
  if (!PyArray_CastingConverter(value, &casting)) throw PythonError();
  return casting;
}

// NumPy's names and opt_einsum's. Like NumPy, we look at one only when there is an order to choose.
void check_search_name(PyObject* name, size_t operand_count) {
  if (operand_count <= 2) return;
  const std::string_view text = text_of(name);
  for (const std::string_view known :
       {"auto", "auto-hq", "branch-1", "branch-2", "branch-all", "dp", "dynamic-programming",
        "eager", "greedy", "opportunistic", "optimal", "random-greedy", "random-greedy-128"}) {
    if (text == known) return;
  }
  PyErr_Format(PyExc_KeyError, "optimize=%R names no path search; use True or a path", name);
  throw PythonError();
}

}  // namespace

int read_gopt_level(PyObject* value) {
  const int64_t level = value == Py_None ? 2 : read_integer(value, "gopt_level");
  if (level < -3 || level > 3) {
    throw ValueError(concat("gopt_level must be between -3 and 3, not ", repr_of(value)));
  }
  return static_cast<int>(level);
}

bool read_is_highest_precision(PyObject* value) {
  if (value == Py_None || is_text(value, "default")) return false;
  if (is_text(value, "highest")) return true;
  throw ValueError(concat("precision must be 'default' or 'highest', not ", repr_of(value)));
}

std::optional<int64_t> read_memory_limit(PyObject* value) {
  if (value == Py_None) return std::nullopt;
  int64_t bytes = -1;
  if (!PyFloat_Check(value)) {
    bytes = read_integer(value, "memory_limit");
  } else if (const double amount = PyFloat_AS_DOUBLE(value); amount >= 0) {
    bytes = amount < static_cast<double>(kLargest) ? static_cast<int64_t>(amount) : kLargest;
  }
  if (bytes < 0) {
    throw ValueError(concat("memory_limit must be a number of bytes, not ", repr_of(value)));
  }
  return bytes == kLargest ? std::nullopt : std::optional(bytes);
}

EinsumArguments::EinsumArguments(const RawArguments& raw, bool optimize_by_default)
    : casting(NPY_SAFE_CASTING), optimize(optimize_by_default) {
  read_subscripts(raw);
  const Py_ssize_t keywords = raw.keyword_names ? PyTuple_GET_SIZE(raw.keyword_names) : 0;
  for (Py_ssize_t index = 0; index < keywords; ++index) {
    read_keyword(PyTuple_GET_ITEM(raw.keyword_names, index), raw.values[raw.positional + index]);
  }
}

void EinsumArguments::read_subscripts(const RawArguments& raw) {
  if (raw.positional < 2) {
    throw ValueError("einsum needs an equation and an operand, or an operand and its sublist");
  }
  PyObject* first = raw.values[0];
  if (PyUnicode_Check(first) || PyBytes_Check(first)) {
    text_ = PyUnicode_Check(first)
                ? text_of(first)
                : std::string_view(PyBytes_AS_STRING(first), PyBytes_GET_SIZE(first));
    first_operand_ = raw.values + 1;
    operand_count_ = raw.positional - 1;
    return;
  }
  first_operand_ = raw.values;
  operand_step_ = 2;
  operand_count_ = raw.positional / 2;
  sublists_.reserve(4 * raw.positional);
  for (size_t index = 0; index < operand_count_; ++index) read_sublist(raw.values[2 * index + 1]);
  if (raw.positional % 2 == 1) read_sublist(raw.values[raw.positional - 1]);
}

void EinsumArguments::read_sublist(PyObject* sublist) {
  if (!Py_TYPE(sublist)->tp_iter && !PySequence_Check(sublist)) {
    throw TypeError(
        concat("einsum takes an equation first, or else a sublist of labels after each "
               "operand, but found ",
               repr_of(sublist), " in place of a sublist"));
  }
  const Ref labels = tuple_of(sublist);
  if (std::ranges::count(items_of(labels), Py_Ellipsis) > 1) {
    throw ValueError(concat("the sublist ", repr_of(sublist), " has more than one ellipsis"));
  }
  for (PyObject* item : items_of(labels)) {
    if (PyBool_Check(item)) throw TypeError("a sublist's label must be an integer, not a bool");
    const int64_t label = item == Py_Ellipsis ? kEllipsis : read_integer(item, "a sublist's label");
    if (label < 0 && item != Py_Ellipsis) {
      throw ValueError(concat("a sublist's label must not be negative, but one is ", str_of(item)));
    }
    has_huge_label_ |= label == kLargest;
    sublists_.push_back(label);
  }
  sublists_.push_back(kEndOfList);
}

void EinsumArguments::read_keyword(PyObject* name, PyObject* value) {
  const std::string_view keyword = text_of(name);
  if (keyword == "optimize") {
    read_optimize(value);
  } else if (keyword == "out") {
    out = value == Py_None ? nullptr : value;
  } else if (keyword == "dtype") {
    dtype = value == Py_None ? nullptr : value;
  } else if (keyword == "order") {
    order = read_order(value);
  } else if (keyword == "casting") {
    casting = read_casting(value);
  } else if (keyword == "gopt_level") {
    gopt_level = read_gopt_level(value);
  } else if (keyword == "precision") {
    highest_precision = read_is_highest_precision(value);
  } else if (keyword == "memory_limit") {
    memory_limit = read_memory_limit(value);
  } else {
    throw TypeError(concat("einsum() got an unexpected keyword argument ", repr_of(name)));
  }
}

void EinsumArguments::read_optimize(PyObject* value) {
  if (PyBool_Check(value) || value == Py_None || PyArray_IsScalar(value, Bool)) {
    optimize = PyObject_IsTrue(value) == 1;
    return;
  }
  optimize = true;
  if (PyUnicode_Check(value)) return check_search_name(value, operand_count_);
  if (PyCallable_Check(value)) {
    optimizer = value;
    return;
  }
  if (PySequence_Check(value)) {
    const Ref tuple = tuple_of(value);
    const auto items = items_of(tuple);
    if (items.empty() && operand_count_ > 1) throw TypeError("optimize is a path with no steps");
    if (items.empty() || !PyUnicode_Check(items[0])) return read_path(items);
    if (is_text(items[0], "einsum_path")) return read_path(items.subspan(1));
    if (items.size() == 2 && PyNumber_Check(items[1])) {
      largest_intermediate = PyFloat_AS_DOUBLE(Ref(PyNumber_Float(items[1])).get());
      return check_search_name(items[0], operand_count_);
    }
  }
  throw TypeError(
      concat("optimize must be a bool, a search's name, a (name, size) pair, a path or an "
             "optimiser, not ",
             repr_of(value)));
}

void EinsumArguments::ask_optimizer(const RawArguments& raw) {
  const Ref arguments(PyTuple_New(raw.positional));
  for (Py_ssize_t index = 0; index < raw.positional; ++index)
    PyTuple_SET_ITEM(arguments.get(), index, Py_NewRef(raw.values[index]));
  read_optimize(
      Ref(PyObject_CallFunctionObjArgs(fallbacks.path_by, optimizer, arguments.get(), nullptr))
          .get());
}

void EinsumArguments::read_path(std::span<PyObject* const> steps) {
  has_path_ = true;
  path_steps_.reserve(3 * steps.size());
  for (PyObject* step : steps) {
    if (!Py_TYPE(step)->tp_iter && !PySequence_Check(step)) {
      throw TypeError(concat("a path's step must be a tuple of positions, not ", repr_of(step)));
    }
    const Ref positions = tuple_of(step);
    for (PyObject* item : items_of(positions)) {
      const int64_t position = read_integer(item, "a position in a path");
      if (position < 0) throw IndexError(concat("the path has the negative position ", position));
      path_steps_.push_back(position);
    }
    path_steps_.push_back(kEndOfList);
  }
}

Equation EinsumArguments::equation_for(std::span<const Dims> shapes) const {
  std::vector<int> ndims;
  ndims.reserve(shapes.size());
  for (const Dims& shape : shapes) ndims.push_back(static_cast<int>(shape.size()));
  return bind_ranks(written_equation(), std::move(ndims));
}

WrittenEquation EinsumArguments::written_equation() const {
  if (sublists_.empty()) return parse_equation(text_);
  WrittenEquation written{.operands = split_lists(sublists_), .sublist = true};
  if (written.operands.size() > operand_count_) {
    written.output = std::move(written.operands.back());
    written.operands.pop_back();
  }
  return written;
}

std::vector<std::vector<int64_t>> EinsumArguments::written_path() const {
  return split_lists(path_steps_);
}

// A step takes its operands out of the list by position, and appends its result.
std::optional<ContractionPath> EinsumArguments::path() const {
  if (!has_path_) return std::nullopt;
  std::vector<int> remaining(operand_count_);
  std::iota(remaining.begin(), remaining.end(), 0);
  ContractionPath path;
  for (std::vector<int64_t>& positions : written_path()) {
    std::ranges::sort(positions);
    if (positions.empty() || std::ranges::adjacent_find(positions) != positions.end()) {
      throw ValueError(concat("step ", path.size(), " of the path must name distinct operands"));
    }
    if (positions.back() >= std::ssize(remaining)) {
      throw IndexError(concat("step ", path.size(), " of the path takes position ",
                              positions.back(), ", but ", remaining.size(), " operands remain"));
    }
    std::vector<int>& step = path.emplace_back();
    for (const int64_t position : positions) step.push_back(remaining[position]);
    for (auto last = positions.rbegin(); last != positions.rend(); ++last) {
      remaining.erase(remaining.begin() + *last);
    }
    remaining.push_back(static_cast<int>(operand_count_ + path.size() - 1));
  }
  if (remaining.size() != 1) {
    // A RuntimeError, as in NumPy.
    throw std::runtime_error(concat("Invalid einsum_path is specified: it leaves ",
                                    remaining.size(), " operands instead of one"));
  }
  // A path that is one step over one or two operands leaves nothing to choose.
  if (operand_count_ <= 2 && path.size() <= 1) return std::nullopt;
  return path;
}

void EinsumArguments::add_to(CallKey& key) const {
  key.add(static_cast<int64_t>(operand_count_) << 32 | (gopt_level + 3) << 24 | casting << 16 |
          static_cast<int>(order) << 8 | optimize << 4 | highest_precision << 3 |
          memory_limit.has_value() << 2 | has_path_ << 1 | int{sublists_.empty()});
  if (sublists_.empty()) {
    key.add(text_);
  } else {
    key.add(sublists_);
  }
  if (has_path_) key.add(path_steps_);
  if (memory_limit) key.add(*memory_limit);
}

}  // namespace einjit::python
