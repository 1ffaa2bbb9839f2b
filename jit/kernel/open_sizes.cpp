#include "jit/kernel/open_sizes.h"

#include "core/error.h"

namespace einjit::jit {
namespace {

size_t count_open_sizes(const Nest& nest, const Tiling& tiling) {
  size_t count = 0;
  for_each_open_size(nest, tiling, [&](int64_t /*size*/) { ++count; });
  return count;
}

}  // namespace

bool has_open_sizes(const Nest& nest, const Tiling& tiling) {
  return count_open_sizes(nest, tiling) > 0;
}

Dims open_sizes_of(const Nest& nest, const Tiling& tiling) {
  Dims sizes;
  for_each_open_size(nest, tiling, [&](int64_t size) { sizes.push_back(size); });
  return sizes;
}

// An extent of 1 would be no loop, and a stride of 0 would not move.
void forget_open_sizes(Nest& nest, Tiling& tiling) {
  for_each_open_size(nest, tiling, [](int64_t& size) { size = 2; });
}

void close_sizes(Nest& nest, Tiling& tiling, std::span<const int64_t> sizes) {
  ensure(sizes.size() == count_open_sizes(nest, tiling), "a kernel needs each of its open sizes");
  for_each_open_size(nest, tiling, [&sizes](int64_t& size) {
    size = sizes.front();
    sizes = sizes.subspan(1);
  });
  const auto close = [](Operand& operand) {
    operand.open_strides = 0;
    for (Operand::Lookup& lookup : operand.lookups) lookup.is_open = false;
  };
  for (Operand& input : nest.inputs) close(input);
  close(nest.output);
  nest.open_extents = 0;
  tiling.open_prefetch = 0;
}

}  // namespace einjit::jit
