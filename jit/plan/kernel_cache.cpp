#include "jit/plan/kernel_cache.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "core/error.h"
#include "jit/kernel/epilogue.h"
#include "jit/kernel/open_sizes.h"
#include "jit/runtime/cache.h"

namespace einjit::jit {
namespace {

void append_nodes(std::string& key, const Expr& expr) {
  const auto append = [&key](const auto&... values) { (append_key(key, values), ...); };
  for (const ExprNode& node : expr.nodes)
    append(node.kind, node.dtype, node.mode, node.args, node.bits);
}

// Leaves out the values of those that are open.
void append_sizes(std::string& key, const Dims& sizes, uint64_t open) {
  append_key(key, sizes);
  append_key(key, open);
  char* const first = key.data() + key.size() - sizeof(open) - (sizes.size() * sizeof(int64_t));
  for_each_axis(open,
                [&](int i) { std::memset(first + (i * sizeof(int64_t)), 0, sizeof(int64_t)); });
}

std::string key_of(const Nest& nest, const Tiling& tiling, const Target& target, bool try_onednn) {
  std::string key;
  key.reserve(512);
  const auto append = [&key](const auto&... values) { (append_key(key, values), ...); };
  append_sizes(key, nest.extents, nest.open_extents);
  append(nest.fold, nest.may_accumulate, nest.inputs.size(), nest.body.nodes.size());
  const auto append_operand = [&](const Operand& operand) {
    append(operand.dtype, operand.swapped, operand.is_index, operand.starts_at_zero,
           operand.lookups.size());
    append_sizes(key, operand.strides, operand.open_strides);
    for (const auto& [table, stride, is_open] : operand.lookups)
      append(table, is_open, is_open ? 0 : stride);
  };
  for (const Operand& input : nest.inputs) append_operand(input);
  append_operand(nest.output);
  append_nodes(key, nest.body);
  append(nest.dot.has_value(), tiling.has_dot_instruction, tiling.variants);
  if (nest.dot) append(nest.dot->left, nest.dot->right);
  append_sizes(key, tiling.prefetch, tiling.open_prefetch);
  append(tiling.vector_axis, tiling.vector_bytes, tiling.unroll, tiling.partial_sums,
         tiling.interleave, tiling.lookahead_entries, tiling.lookahead_lines, tiling.stream_output,
         try_onednn, target.isa, target.generates_code());
  if (try_onednn) append(open_sizes_of(nest, tiling));  // They bound its scratch memory.
  return key;
}

template <class Compile>
KernelPtr cached_kernel(std::string key, Compile compile) {
  std::shared_ptr<const void> entry = cache_find(CacheKind::kKernel, key);
  if (!entry) {
    const KernelPtr kernel = compile();
    if (!kernel) return nullptr;
    entry = cache_insert(CacheKind::kKernel, std::move(key), kernel, kernel->cached_bytes());
  }
  return std::static_pointer_cast<const Kernel>(entry);
}

// oneDNN's code has constant sizes, so each call's sizes find or make their own.
class OpenLibraryKernel final : public Kernel {
 public:
  OpenLibraryKernel(const Nest& nest, const Tiling& tiling, const Target& target)
      : nest_(nest),
        tiling_(tiling),
        target_(target),
        own_(kernel_for(nest, tiling, target, false)) {
    const KernelPtr largest = from_library(open_sizes_of(nest, tiling));
    backend_ = largest->backend();
    cached_bytes_ = own_->cached_bytes() + largest->cached_bytes();
    // At other sizes any operand may have to be made dense, and oneDNN may pack more at once.
    constexpr int64_t kPackingBytes = 1 << 20;
    scratch_bytes_ = std::max(own_->scratch_bytes(), largest->scratch_bytes()) + kPackingBytes;
    for (int i = 0; i <= std::ssize(nest.inputs); ++i) {
      int64_t bytes = item_size(nest.operand(i).dtype);
      for_each_axis(nest.operand(i).axes(), [&](int axis) { bytes *= nest.extents[axis]; });
      scratch_bytes_ += bytes;
    }
  }

  KernelPtr with_sizes(std::span<const int64_t> sizes) const override {
    const KernelPtr kernel = from_library(sizes);
    return kernel->scratch_bytes() <= scratch_bytes_ ? kernel : own_->with_sizes(sizes);
  }

 private:
  KernelPtr from_library(std::span<const int64_t> sizes) const {
    Nest nest = nest_;
    Tiling tiling = tiling_;
    close_sizes(nest, tiling, sizes);
    std::string key = key_of(nest, {}, target_, true) + "alone";
    std::string reason;
    const KernelPtr kernel =
        cached_kernel(std::move(key), [&] { return compile_onednn(nest, target_, reason); });
    return kernel ? kernel : own_->with_sizes(sizes);
  }

  Nest nest_;
  Tiling tiling_;
  Target target_;
  KernelPtr own_;
};

KernelPtr compile_kernel(const Nest& nest, const Tiling& tiling, const Target& target,
                         bool try_onednn) {
  std::string reason;
  const auto note = [&](Backend backend) {
    if (is_debugging(2)) debug_log(concat(name_of(backend), " declines a kernel: ", reason));
  };
  if (try_onednn) {
    if (has_open_sizes(nest, tiling))
      return std::make_shared<OpenLibraryKernel>(nest, tiling, target);
    if (KernelPtr kernel = compile_onednn(nest, target, reason)) return kernel;
    note(Backend::kOneDnn);
  }
#ifdef EINJIT_HAVE_XBYAK
  if (target.generates_code()) {
    if (KernelPtr kernel = compile_xbyak(nest, tiling, target.isa, reason)) return kernel;
    note(Backend::kXbyak);
  }
#endif
  return compile_portable(nest, tiling);
}

}  // namespace

KernelPtr kernel_for(const Nest& nest, const Tiling& tiling, const Target& target,
                     bool try_onednn) {
  return cached_kernel(key_of(nest, tiling, target, try_onednn),
                       [&] { return compile_kernel(nest, tiling, target, try_onednn); });
}

KernelPtr shared_kernel_for(Nest nest, Tiling tiling, const Target& target) {
  constexpr int64_t kLongestConstant = 16;
  const auto those_above = [](const Dims& sizes, int64_t bound) {
    AxisSet set = 0;
    for (int i = 0; i < std::min<int>(64, sizes.size()); ++i)
      set |= std::abs(sizes[i]) > bound ? only(i) : 0;
    return set;
  };
  const auto open = [&](Operand& operand) {
    operand.open_strides =
        those_above(operand.strides, kLongestConstant * item_size(operand.dtype));
    for (Operand::Lookup& lookup : operand.lookups) lookup.is_open = lookup.stride != 0;
  };
  nest.open_extents = those_above(nest.extents, kLongestConstant);
  std::ranges::for_each(nest.inputs, open);
  open(nest.output);
  tiling.open_prefetch = those_above(tiling.prefetch, 0);
  const KernelPtr kernel = kernel_for(nest, tiling, target, false);
  return has_open_sizes(nest, tiling) ? kernel->with_sizes(open_sizes_of(nest, tiling)) : kernel;
}

KernelPtr kernel_with_epilogue(const Nest& nest, const Expr& epilogue, const Tiling& tiling,
                               const Target& target) {
  std::string key = key_of(nest, tiling, target, false);
  append_nodes(key, epilogue);
  return cached_kernel(std::move(key), [&] {
    KernelPtr kernel;
#ifdef EINJIT_HAVE_XBYAK
    std::string reason;
    kernel = compile_with_epilogue(nest, epilogue, tiling, target.isa, reason);
    if (!kernel && is_debugging(2)) debug_log(concat("an epilogue is not joined: ", reason));
#endif
    return kernel;
  });
}

}  // namespace einjit::jit
