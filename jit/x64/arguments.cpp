#include "jit/x64/arguments.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "jit/kernel/open_sizes.h"

namespace einjit::jit::x64 {

int number_open_sizes(Nest& nest, Tiling& tiling) {
  int count = 0;
  for_each_open_size(nest, tiling, [&](int64_t& size) { size = ++count; });
  return count;
}

Argument Arguments::allocate(int places) {
  return static_cast<Argument>(std::exchange(count_, count_ + places));
}

Arguments::Cut Arguments::add_cut(Pieces pieces, Argument extent) {
  const Argument covered = allocate(1 + static_cast<int>(pieces.list().size()));
  return cuts_.emplace_back(Cut{std::move(pieces), extent, covered});
}

Argument Arguments::single_term(int64_t factor, Argument a, Argument b) {
  for (const Term& term : products_) {
    if (term.factor == factor && term.a == a && term.b == b) return term.target;
  }
  return products_.emplace_back(Term{allocate(1), a, b, factor}).target;
}

Multiple Arguments::product(Multiple a, Multiple b) {
  const auto [first, second] = std::minmax(a.argument, b.argument);
  return {a.factor * b.factor, first == Argument::kOne ? second : single_term(1, first, second)};
}

Argument Arguments::value_of(Multiple multiple) {
  const auto [factor, argument] = multiple;
  return factor == 1 ? argument : single_term(factor, argument, Argument::kOne);
}

Argument Arguments::add_sum(std::span<const Multiple> parts) {
  if (parts.size() == 1) return value_of(parts.front());
  const Argument target = allocate(1);
  for (const auto& [factor, argument] : parts)
    summands_.push_back({target, argument, Argument::kOne, factor});
  return target;
}

Argument Arguments::mask(LaneMask lanes, bool is_vector) {
  for (const Mask& known : masks_) {
    if (known.lanes == lanes && known.is_vector == is_vector) return known.target;
  }
  return masks_.emplace_back(Mask{allocate(is_vector ? 8 : 1), lanes, is_vector}).target;
}

Dims Arguments::values_for(std::span<const int64_t> sizes) const {
  ensure(std::ssize(sizes) == sizes_, "a kernel needs each of its open sizes");
  Dims values(count_);
  const auto at = [first = values.data()](Argument argument) -> int64_t& {
    return first[static_cast<int>(argument)];
  };
  at(Argument::kOne) = 1;
  std::ranges::copy(sizes, values.begin() + 1);

  int64_t last_lanes = 0;
  for (const Cut& cut : cuts_) {
    const int64_t extent = at(cut.extent);
    at(cut.covered) = cut.pieces.count(extent, &at(cut.count_of(0)));
    if (at(cut.covered) < extent) last_lanes = ((extent - 1) % cut.pieces.lanes()) + 1;
  }
  for (const auto& [target, a, b, factor] : products_) at(target) = factor * at(a) * at(b);
  for (const auto& [target, a, b, factor] : summands_) at(target) += factor * at(a) * at(b);
  for (const auto& [target, lanes, is_vector] : masks_) {
    const int64_t bytes = std::clamp<int64_t>((last_lanes - lanes.first) * lanes.item_bytes, 0, 64);
    if (is_vector) {
      std::memset(&at(target), 0xff, bytes);
    } else {
      at(target) = (int64_t{1} << (bytes / std::min(lanes.item_bytes, 4))) - 1;
    }
  }
  return values;
}

int64_t Arguments::iterations(const Dims& values) const {
  int64_t total = 0;
  for (const auto& [factor, argument] : iterations_)
    total += factor * values[static_cast<int>(argument)];
  return std::max<int64_t>(total, 1);
}

int64_t Arguments::cached_bytes() const {
  constexpr size_t kBytesOfCut = 256;
  return static_cast<int64_t>((cuts_.size() * kBytesOfCut) +
                              ((products_.size() + summands_.size()) * sizeof(Term)) +
                              (iterations_.size() * sizeof(Multiple)));
}

}  // namespace einjit::jit::x64
