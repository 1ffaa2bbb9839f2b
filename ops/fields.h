#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/op.h"

namespace einjit::ops {

// An op shows it each parameter with its name. It then stores them as attributes, or sets them
// from attributes, so one list serves printing, comparing, pickling and binding.
class Fields {
 public:
  Fields() = default;
  Fields(std::string_view op, std::vector<Attribute> given)
      : op_(op), attributes_(std::move(given)) {}

  // Exists for the types that end ops/fields.cpp.
  template <class Member>
  void operator()(const char* name, Member& member);

  // An enumerator, stored by its name.
  template <class Enum>
  void operator()(const char* name, Enum& member, std::span<const std::string_view> names) {
    member = static_cast<Enum>(choose(name, static_cast<size_t>(member), names));
  }

  [[noreturn]] void refuse(std::string_view name, std::string_view why) const;

  // What was stored, or what no parameter took.
  std::vector<Attribute> finish() { return std::move(attributes_); }

 private:
  size_t choose(const char* name, size_t index, std::span<const std::string_view> names);

  std::string_view op_;  // Empty while storing.
  std::vector<Attribute> attributes_;
};

}  // namespace einjit::ops
