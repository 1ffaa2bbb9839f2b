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

Argument Arguments::find_product(int64_t factor, Argument a, Argument b) {
  for (const Product& known : products_) {
    if (known.factor == factor && known.a == a && known.b == b) return known.target;
  }
  return products_.emplace_back(Product{allocate(1), a, b, factor}).target;
}

Multiple Arguments::product(Multiple a, Multiple b) {
  const auto [first, second] = std::minmax(a.argument, b.argument);
  return {a.factor * b.factor, first == Argument::kOne ? second : find_product(1, first, second)};
}

Argument Arguments::value_of(Multiple multiple) {
  const auto [factor, argument] = multiple;
  return factor == 1 ? argument : find_product(factor, argument, Argument::kOne);
}

Multiple Arguments::sum(std::span<const Multiple> parts) {
  if (std::ranges::all_of(parts,
                          [&](Multiple part) { return part.argument == parts[0].argument; })) {
    Multiple total = {0};
    for (const auto& [factor, argument] : parts) total = {total.factor + factor, argument};
    return total;
  }
  for (const Sum& known : sums_) {
    if (std::ranges::equal(known.parts, parts)) return {1, known.target};
  }
  return {1, sums_.emplace_back(Sum{allocate(1), {parts.begin(), parts.end()}}).target};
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
  for (const auto& [target, parts] : sums_) {
    for (const auto& [factor, argument] : parts) at(target) += factor * at(argument);
  }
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
  constexpr size_t kBytesOfSum = 96;
  return static_cast<int64_t>((cuts_.size() * kBytesOfCut) + (products_.size() * sizeof(Product)) +
                              (sums_.size() * kBytesOfSum) +
                              (iterations_.size() * sizeof(Multiple)));
}

}  // namespace einjit::jit::x64
