#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <array>
#include <cstring>

#include "core/error.h"
#include "jit/runtime/config.h"
#include "jit/runtime/sync.h"
#include "jit/runtime/system.h"

namespace einjit::jit {
namespace {

void record_cache(Cpu& found, int64_t level, int64_t bytes) {
  if (level == 1) found.l1_bytes = bytes;
  if (level == 2) found.l2_bytes = bytes;
  if (level == 3) found.l3_bytes = bytes;
}

#if defined(__x86_64__)

struct Leaf {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Leaf cpuid(unsigned number, unsigned index = 0) {
  Leaf leaf;
  __cpuid_count(number, index, leaf.eax, leaf.ebx, leaf.ecx, leaf.edx);
  return leaf;
}

constexpr bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

Isa widest_isa(unsigned last_leaf) {
  constexpr unsigned kSavesYmm = 0x06;
  constexpr unsigned kSavesZmm = 0xe6;
  if (last_leaf < 7 || !has_all(cpuid(1).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) {
    return Isa::kPortable;
  }
  unsigned saved = 0;
  asm("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  const unsigned features = cpuid(7).ebx;
  if (!has_all(saved, kSavesYmm) || !has_all(features, bit_AVX2)) return Isa::kPortable;
  const bool wide = has_all(saved, kSavesZmm) &&
                    has_all(features, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
  return wide ? Isa::kAvx512 : Isa::kAvx2;
}

Multipliers multipliers_of(Isa isa) {
  constexpr unsigned kAvxVnni = 1U << 4;  // Not every compiler has a name for it.
  if (isa == Isa::kPortable) return {};
  const Leaf features = cpuid(7);
  const Leaf more = features.eax >= 1 ? cpuid(7, 1) : Leaf();
  if (isa == Isa::kAvx2) return {.bytes = has_all(more.eax, kAvxVnni)};
  return {.bytes = has_all(features.ecx, bit_AVX512VNNI),
          .bfloat16 = has_all(more.eax, bit_AVX512BF16),
          .float16 = has_all(features.edx, bit_AVX512FP16)};
}

std::string brand_name() {
  const std::array leaves = {cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004), Leaf()};
  std::string name = reinterpret_cast<const char*>(leaves.data());
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
}

// Intel and AMD describe their caches in one format, under different leaves.
void read_cache_leaves(Cpu& found, unsigned number) {
  constexpr unsigned kInstructionCache = 2;
  for (unsigned index = 0; index < 8; ++index) {
    const Leaf leaf = cpuid(number, index);
    const unsigned type = leaf.eax & 0x1f;
    if (type == 0) return;
    if (type == kInstructionCache) continue;
    const int64_t ways = (leaf.ebx >> 22) + 1;
    const int64_t partitions = (leaf.ebx >> 12 & 0x3ff) + 1;
    const int64_t line = (leaf.ebx & 0xfff) + 1;
    record_cache(found, leaf.eax >> 5 & 7, ways * partitions * line * (int64_t{leaf.ecx} + 1));
    if ((leaf.eax >> 5 & 7) == 3) found.cores_per_l3 = static_cast<int>(leaf.eax >> 14 & 0xfff) + 1;
  }
}

Cpu identify() {
  constexpr unsigned kIntelCaches = 4;
  constexpr unsigned kAmdCaches = 0x8000001d;
  const Leaf vendor = cpuid(0);
  Cpu found{.name = brand_name(),
            .is_amd = vendor.ebx == signature_AMD_ebx,
            .widest_isa = widest_isa(vendor.eax)};
  found.multipliers = multipliers_of(found.widest_isa);
  if (found.is_amd && cpuid(0x80000000).eax >= kAmdCaches) read_cache_leaves(found, kAmdCaches);
  if (!found.is_amd && vendor.eax >= kIntelCaches) read_cache_leaves(found, kIntelCaches);
  return found;
}

#else

Cpu identify() {
  const std::string id =
      read_system_file("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
  return {.name = id.empty() ? "unknown CPU" : "Arm " + id.substr(0, id.find('\n'))};
}

#endif

void read_cache_files(Cpu& found) {
  for (int index = 0;; ++index) {
    const std::string folder = concat("/sys/devices/system/cpu/cpu0/cache/index", index);
    const auto level = parse_count(read_system_file(folder + "/level"));
    if (!level) return;
    if (read_system_file(folder + "/type").starts_with("Instruction")) continue;
    record_cache(found, *level, parse_bytes(read_system_file(folder + "/size")).value_or(0));
  }
}

Cpu detect() {
  Cpu found = identify();
  if (found.l1_bytes == 0) read_cache_files(found);
  if (found.l1_bytes == 0) found.l1_bytes = 32 << 10;
  if (found.l2_bytes == 0) found.l2_bytes = 512 << 10;
  if (found.l3_bytes == 0) found.l3_bytes = 8 * found.l2_bytes;
  return found;
}

constinit Lazy<Cpu> detected;

}  // namespace

const Cpu& cpu() { return detected.get(detect); }

}  // namespace einjit::jit
