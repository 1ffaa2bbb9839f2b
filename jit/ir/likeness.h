#pragma once

#include <bit>
#include <string>
#include <type_traits>
#include <vector>

#include "jit/ir/program.h"

namespace einjit::jit {

// Bytes that are equal just for steps that do the same work on buffers of the same kinds, as the
// layers of a model do. Buffers count by their first use, and a constant's elements do not count.
class Likeness {
 public:
  explicit Likeness(const std::vector<Buffer>& buffers);

  template <class... Values>
  Likeness& add(const Values&... values) {
    (append(values), ...);
    return *this;
  }
  Likeness& add_buffer(int buffer);
  // With its schedule, if it has one.
  Likeness& add_statement(const Statement& statement);
  Likeness& add_step(const Step& step);

  const std::string& bytes() const { return bytes_; }
  // Those that were met, in order.
  const std::vector<int>& buffers() const { return met_; }

 private:
  template <class Value>
  void append(const Value& value) {
    if constexpr (requires { value.size(); }) {
      append(value.size());
      for (const auto& element : value) append(element);
    } else if constexpr (std::is_same_v<Value, Size>) {
      // No number of a constant ends in a byte of 0 after its first.
      if (value.is_open()) bytes_.append({'\x80', '\0'});
      append(value.is_open() ? value.identity().second : value.most());
    } else if constexpr (std::is_floating_point_v<Value>) {
      append(std::bit_cast<uint64_t>(value));
    } else {
      // Most numbers are small, and take one byte.
      auto rest = static_cast<uint64_t>(value);
      for (; rest >= 0x80; rest >>= 7) bytes_.push_back(static_cast<char>(rest | 0x80));
      bytes_.push_back(static_cast<char>(rest));
    }
  }
  void add_motions(const std::vector<Motion>& motions);
  void add_access(const Access& access);
  void add_formula(const Formula& formula);
  void add_schedule(const Schedule& schedule);
  void add_loop(const Loop& loop);

  const std::vector<Buffer>* all_;
  std::vector<int> met_;
  std::string bytes_;
};

// A program of the one step, whose buffers are the given ones of `program`, in that order.
Program excerpt_of(const Program& program, const Step& step, const std::vector<int>& buffers);

}  // namespace einjit::jit
