#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "core/error.h"
#include "jit/kernel/kernel.h"

// Random nests, and a check of any kernel against a scalar evaluation of its nest.
namespace einjit::jit::testing {

using Random = std::mt19937_64;

inline int64_t between(Random& random, int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random() % (most - least + 1));
}
inline bool one_in(Random& random, int64_t count) { return between(random, 1, count) == 1; }

// Bytes that end at an unmapped page, or start after one.
class GuardedBuffer {
 public:
  GuardedBuffer(int64_t bytes, bool guard_the_end) : bytes_(bytes) {
    const int64_t page = getpagesize();
    mapped_bytes_ = round_up(bytes, page) + 2 * page;
    mapping_ = static_cast<char*>(
        mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(mapping_ + page, mapped_bytes_ - 2 * page, PROT_READ | PROT_WRITE);
    data_ = guard_the_end ? mapping_ + mapped_bytes_ - page - bytes : mapping_ + page;
  }
  ~GuardedBuffer() { munmap(mapping_, mapped_bytes_); }
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;

  char* data() const { return data_; }
  int64_t size() const { return bytes_; }

 private:
  int64_t bytes_;
  int64_t mapped_bytes_;
  char* mapping_;
  char* data_;
};

struct LayoutOptions {
  bool irregular =
      false;            // Allows gaps, reversed axes and strides that are no multiple of an item.
  int dense_axis = -1;  // This axis, if the operand has it, gets a stride of one item.
};

// An operand that moves along the axes marked in `moves`, in a random order in memory.
inline Operand random_operand(Random& random, DType dtype, const Dims& extents,
                              const std::vector<bool>& moves, LayoutOptions options = {}) {
  std::vector<int> order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  std::stable_partition(order.begin(), order.end(),
                        [&](int axis) { return axis == options.dense_axis; });
  Operand operand{.dtype = dtype, .strides = Dims(extents.size())};
  int64_t stride = item_size(dtype);
  for (const int axis : order) {
    if (!moves[axis]) continue;
    const bool irregular = options.irregular && axis != options.dense_axis;
    if (irregular && one_in(random, 4)) stride += one_in(random, 3) ? 1 : item_size(dtype);
    operand.strides[axis] = irregular && one_in(random, 4) ? -stride : stride;
    stride *= extents[axis];
  }
  return operand;
}

// Extents of at most about `points` points in all, with tails for every vector width.
inline Dims random_extents(Random& random, int rank, int64_t points) {
  Dims extents;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t most = std::min<int64_t>(points, one_in(random, 2) ? 9 : rank == 1 ? points : 70);
    extents.push_back(between(random, 1, most));
    points = std::max<int64_t>(1, points / extents.back());
  }
  std::ranges::shuffle(extents, random);
  return extents;
}

inline Expr product_body(DType dtype) {
  Expr body;
  const int left = body.load(0, dtype);
  body.apply(Pointwise::kMul, dtype, left, body.load(1, dtype));
  return body;
}

// A nest of the given body and operand types. Each operand lacks some axes.
inline Nest random_nest(Random& random, const Expr& body, const std::vector<DType>& inputs,
                        DType output, const Dims& extents, LayoutOptions options = {}) {
  const auto operand = [&](DType dtype) {
    std::vector<bool> moves;
    for (size_t axis = 0; axis < extents.size(); ++axis) moves.push_back(!one_in(random, 3));
    return random_operand(random, dtype, extents, moves, options);
  };
  Nest nest{.extents = extents, .output = operand(output), .body = body};
  for (const DType dtype : inputs) nest.inputs.push_back(operand(dtype));
  nest.may_accumulate = output == body.dtype() && one_in(random, 2);
  return nest;
}

// In the dot form, both inputs are dense along the sum.
inline Nest matrix_product(DType dtype, int64_t rows, int64_t columns, int64_t depth,
                           bool dot_form) {
  const int64_t item = item_size(dtype);
  const Dims right = dot_form ? Dims{0, depth * item, item} : Dims{0, item, columns * item};
  return {.extents = {rows, columns, depth},
          .inputs = {{dtype, false, {depth * item, 0, item}}, {dtype, false, right}},
          .output = {dtype, false, {columns * item, item, 0}},
          .body = product_body(dtype),
          .may_accumulate = true};
}

inline std::string describe(const Nest& nest) {
  const auto numbers = [](const Dims& values) {
    std::string text;
    for (const int64_t value : values) text += concat(" ", value);
    return text;
  };
  const auto line = [&](const Operand& operand) {
    return concat("\n  ", name_of(operand.dtype), operand.swapped ? " swapped" : "",
                  operand.is_index ? " index" : "", operand.lookups.empty() ? "" : " looked up",
                  numbers(operand.strides));
  };
  std::string text =
      concat("extents", numbers(nest.extents), ", ", nest.body.nodes.size(), " nodes of ",
             name_of(nest.body.dtype()), ", fold ", name_of(pointwise_of(nest.fold)));
  for (const Operand& input : nest.inputs) text += line(input);
  return text + line(nest.output);
}

struct alignas(16) Item {
  char bytes[16] = {};
};

inline Item converted(const Item& item, DType from, DType to) {
  Item result;
  convert_loop(from, to)(item.bytes, 0, result.bytes, 0, 1);
  return result;
}

inline Item read_item(const char* address, const Operand& operand, DType dtype) {
  Item item;
  std::memcpy(item.bytes, address, item_size(operand.dtype));
  if (operand.swapped) swap_bytes(operand.dtype, item.bytes, 1);
  return converted(item, operand.dtype, dtype);
}

inline void write_item(char* address, const Operand& operand, const Item& value, DType dtype) {
  Item item = converted(value, dtype, operand.dtype);
  if (operand.swapped) swap_bytes(operand.dtype, item.bytes, 1);
  std::memcpy(address, item.bytes, item_size(operand.dtype));
}

// Calls `visit(index)` at each point of the axes that `walks(axis)` accepts; the others stay.
template <class Walks, class Visit>
void for_each_point(const Dims& extents, Dims index, const Walks& walks, const Visit& visit) {
  for (int axis = 0; axis >= 0;) {
    visit(index);
    for (axis = static_cast<int>(extents.size()) - 1; axis >= 0; --axis) {
      if (!walks(axis)) continue;
      if (++index[axis] < extents[axis]) break;
      index[axis] = 0;
    }
  }
}

inline int64_t offset_of(const Dims& strides, const Dims& index) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

// Tables hold the indices below this.
inline constexpr int64_t kLookedUpRows = 4;

// Where the operand's elements may lie: its look-ups are further axes.
inline Layout layout_of(const Nest& nest, const Operand& operand) {
  Layout layout{operand.dtype, nest.extents, operand.strides};
  for (const Operand::Lookup& lookup : operand.lookups) {
    layout.shape.push_back(kLookedUpRows);
    layout.strides.push_back(lookup.stride);
  }
  return layout;
}

// Calls `visit(offset)` once for each of an operand's elements.
template <class Visit>
void for_each_element(const Nest& nest, const Operand& operand, const Visit& visit) {
  const Layout layout = layout_of(nest, operand);
  for_each_point(
      layout.shape, Dims(layout.shape.size()), [&](int axis) { return layout.strides[axis] != 0; },
      [&](const Dims& index) { visit(offset_of(layout.strides, index)); });
}

inline char* address_of(const Nest& nest, char* const* pointers, int number, const Dims& index) {
  const Operand& operand = nest.operand(number);
  char* address = pointers[number] + offset_of(operand.strides, index);
  for (const Operand::Lookup& lookup : operand.lookups) {
    const Item row = read_item(address_of(nest, pointers, lookup.table, index),
                               nest.inputs[lookup.table], DType::kInt64);
    address += std::bit_cast<std::array<int64_t, 2>>(row)[0] * lookup.stride;
  }
  return address;
}

inline Item load_item(const Nest& nest, char* const* pointers, int number, const Dims& index,
                      DType dtype) {
  const Operand& input = nest.inputs[number];
  if (!input.is_index) return read_item(address_of(nest, pointers, number, index), input, dtype);
  const std::array<int64_t, 2> value = {offset_of(input.strides, index) / item_size(input.dtype)};
  return converted(std::bit_cast<Item>(value), DType::kInt64, dtype);
}

// `load(input, dtype)` gives the value of a load.
template <class Load>
Item evaluate_expr(const Expr& expr, std::vector<Item>& values, const Load& load) {
  const auto& nodes = expr.nodes;
  values.resize(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const auto& [kind, dtype, mode, args, bits] = nodes[i];
    if (kind == ExprNode::Kind::kLoad) {
      values[i] = load(args[0], dtype);
    } else if (kind == ExprNode::Kind::kConstant) {
      std::memcpy(values[i].bytes, bits.data(), sizeof(Item));
    } else if (kind == ExprNode::Kind::kCast) {
      values[i] = converted(values[args[0]], nodes[args[0]].dtype, dtype);
    } else {
      const void* arguments[4] = {};
      for (int j = 0; j < arity_of(mode); ++j) arguments[j] = &values[args[j]];
      const DType argument = nodes[args[mode == Pointwise::kWhere ? 1 : 0]].dtype;
      pointwise_loop(mode, argument)(arguments, &values[i], 1);
    }
  }
  return values.back();
}

// The meaning of a nest, one point at a time. `pointers` has the inputs, then the output.
inline void evaluate_nest(const Nest& nest, char* const* pointers, bool accumulate,
                          const Expr* epilogue = nullptr) {
  const DType dtype = nest.body.dtype();
  const int output = static_cast<int>(nest.inputs.size());
  std::vector<Item> values;
  const auto folds = [&](int axis) { return nest.folds(axis); };
  for_each_point(nest.extents, Dims(nest.rank()), std::not_fn(folds), [&](const Dims& outer) {
    char* target = address_of(nest, pointers, output, outer);
    bool started = accumulate;
    Item total = accumulate ? read_item(target, nest.output, dtype) : Item();
    for_each_point(nest.extents, outer, folds, [&](const Dims& index) {
      Item value = evaluate_expr(nest.body, values, [&](int input, DType as) {
        return load_item(nest, pointers, input, index, as);
      });
      const void* arguments[] = {&total, &value};
      if (started) pointwise_loop(pointwise_of(nest.fold), dtype)(arguments, &value, 1);
      total = value;
      started = true;
    });
    if (epilogue == nullptr) return write_item(target, nest.output, total, dtype);
    const Item result = evaluate_expr(*epilogue, values, [&](int input, DType as) {
      return input == output ? total : load_item(nest, pointers, input, outer, as);
    });
    write_item(target, nest.output, result, epilogue->dtype());
  });
}

// Of every size and both signs, and mostly beside a power of two or a tie of some rounding.
inline Item edge_value(Random& random, DType dtype) {
  const auto bit = [&] { return uint64_t{1} << between(random, 0, 63); };
  const int64_t width = is_integer(dtype) ? 8 * item_size(dtype) : 64;
  uint64_t bits = random() >> between(random, 64 - width, 63);
  if (one_in(random, 2)) bits = uint64_t{1} << (one_in(random, 3) ? width - 1 : random() % width);
  if (one_in(random, 4)) bits += bits >> std::array{8, 11, 24, 53}[random() % 4];
  if (one_in(random, 4)) bits = one_in(random, 2) ? random() % 70 : 0;
  bits += between(random, -1, 1);
  Item item;
  if (!is_inexact(dtype) || one_in(random, 8)) {
    bits = is_inexact(dtype) ? random() : one_in(random, 2) ? bits : 0 - bits;
    std::memcpy(item.bytes, &bits, item_size(dtype));
    return item;
  }
  double number = static_cast<double>(bits) / (one_in(random, 3) ? static_cast<double>(bit()) : 1);
  if (one_in(random, 16)) number *= std::array<double, 4>{0x1p-140, 2, INFINITY, NAN}[random() % 4];
  if (one_in(random, 2)) number = -number;
  std::memcpy(item.bytes, &number, sizeof(number));
  return converted(item, DType::kFloat64, dtype);
}

// Small whole numbers have sums that are exact in any order. Edge values are never complex.
enum class Values : uint8_t { kSmall, kEdges, kIndices };

// An operand in a guarded buffer. The bytes between its elements are 0xff, which is NaN in every
// float type.
class TestOperand {
 public:
  TestOperand(Random& random, const Nest& nest, const Operand& operand,
              Values values = Values::kSmall)
      : buffer_(reach(nest, operand, 1) + reach(nest, operand, -1) + item_size(operand.dtype),
                one_in(random, 2)),
        origin_(reach(nest, operand, -1)) {
    std::memset(buffer_.data(), 0xff, buffer_.size());
    const bool is_signed = values != Values::kIndices &&
                           (operand.dtype < DType::kUInt8 || operand.dtype > DType::kUInt64);
    const int64_t most = nest.fold == Fold::kProduct ? 1 : kLookedUpRows - 1;
    const auto draw = [&] {
      return static_cast<double>(between(random, is_signed ? -most : 0, most));
    };
    for_each_element(nest, operand, [&](int64_t offset) {
      if (values == Values::kEdges) {
        std::memcpy(first() + offset, edge_value(random, operand.dtype).bytes,
                    item_size(operand.dtype));
        return;
      }
      const bool has_imag = is_complex(operand.dtype) && nest.fold != Fold::kProduct;
      // Mostly false, or a sum of bools would nearly always be true.
      const bool is_zero = operand.dtype == DType::kBool && !one_in(random, 3);
      const double parts[] = {is_zero ? 0 : draw(), has_imag ? draw() : 0};
      Item item;
      std::memcpy(item.bytes, parts, sizeof(parts));
      write_item(first() + offset, operand, item, DType::kComplex128);
    });
  }

  char* first() const { return buffer_.data() + origin_; }
  int64_t origin() const { return origin_; }
  std::vector<char> bytes() const { return {buffer_.data(), buffer_.data() + buffer_.size()}; }

 private:
  static int64_t reach(const Nest& nest, const Operand& operand, int64_t direction) {
    const Layout layout = layout_of(nest, operand);
    int64_t bytes = 0;
    for (size_t axis = 0; axis < layout.shape.size(); ++axis)
      bytes += std::max<int64_t>(0, direction * layout.strides[axis]) * (layout.shape[axis] - 1);
    return bytes;
  }

  GuardedBuffer buffer_;
  int64_t origin_;
};

inline std::complex<double> number_at(const char* address, const Operand& operand) {
  const Item item = read_item(address, operand, DType::kComplex128);
  double parts[2];
  std::memcpy(parts, item.bytes, sizeof(parts));
  return {parts[0], parts[1]};
}

inline bool is_close(double got, double expected, double tolerance) {
  return got == expected || (std::isnan(got) && std::isnan(expected)) ||
         std::abs(got - expected) <= tolerance * std::max(1.0, std::abs(expected));
}

inline bool is_table(const Nest& nest, int number) {
  const auto reads_it = [number](const Operand& operand) {
    return std::ranges::count(operand.lookups, number, &Operand::Lookup::table) > 0;
  };
  return std::ranges::any_of(nest.inputs, reads_it) || reads_it(nest.output);
}

struct CallOptions {
  const Expr* epilogue = nullptr;
  bool in_place = false;      // The first input is the output.
  int lookahead_entries = 0;  // Its table then ends where `Kernel::iterations` says.
};

// Runs the kernel on fresh operands. Its output must match the nest's meaning within a relative
// `tolerance`, and every byte around the output's elements must be untouched.
inline ::testing::AssertionResult computes(const Kernel& kernel, const Nest& nest, Random& random,
                                           double tolerance = 0, Values values = Values::kSmall,
                                           CallOptions options = {}) {
  std::vector<std::unique_ptr<TestOperand>> operands;
  std::vector<char*> pointers;
  for (int i = 0; i <= std::ssize(nest.inputs); ++i) {
    operands.push_back(std::make_unique<TestOperand>(
        random, nest, nest.operand(i), is_table(nest, i) ? Values::kIndices : values));
    pointers.push_back(nest.operand(i).is_index ? std::bit_cast<char*>(kIndexOrigin)
                                                : operands.back()->first());
  }
  const TestOperand& output = *operands.back();
  if (options.in_place) pointers.front() = output.first();
  const bool accumulate = nest.may_accumulate && !one_in(random, 3);
  std::vector<char> expected = output.bytes();
  pointers.back() = expected.data() + output.origin();
  evaluate_nest(nest, pointers.data(), accumulate, options.epilogue);

  const GuardedBuffer scratch(round_up(kernel.scratch_bytes(), 64), true);
  pointers.back() = output.first();
  pointers.push_back(scratch.data());
  std::optional<GuardedBuffer> table;
  if (const int64_t entries = options.lookahead_entries; entries > 0) {
    table.emplace(8 * entries * kernel.iterations(), true);
    const auto first = reinterpret_cast<uintptr_t>(table->data()) / 8;
    pointers.push_back(std::bit_cast<char*>(first << kLookaheadFractionBits));
    pointers.push_back(std::bit_cast<char*>(entries << kLookaheadFractionBits));
  }
  kernel(pointers.data(), accumulate);

  std::vector<char> got = output.bytes();
  std::string problem;
  for_each_element(nest, nest.output, [&](int64_t offset) {
    const int64_t at = output.origin() + offset;
    const auto a = number_at(&got[at], nest.output);
    const auto b = number_at(&expected[at], nest.output);
    if (is_inexact(nest.output.dtype) && is_close(a.real(), b.real(), tolerance) &&
        is_close(a.imag(), b.imag(), tolerance)) {
      std::memcpy(&got[at], &expected[at], item_size(nest.output.dtype));
    }
    if (problem.empty() &&
        std::memcmp(&got[at], &expected[at], item_size(nest.output.dtype)) != 0) {
      problem = concat("at byte ", offset, ": ", a.real(), " for ", b.real());
    }
  });
  if (got == expected) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << (problem.empty() ? "wrote between elements" : problem)
         << (accumulate ? ", accumulating; " : "; ") << describe(nest);
}

}  // namespace einjit::jit::testing
