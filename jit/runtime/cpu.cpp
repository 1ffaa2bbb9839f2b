#ifdef EINJIT_HAVE_XBYAK
#include <xbyak/xbyak_util.h>
#endif

#include <array>
#include <bit>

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

#ifdef EINJIT_HAVE_XBYAK

using Features = Xbyak::util::Cpu;

struct Leaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Leaf cpuid(uint32_t number, uint32_t index = 0) {
  std::array<uint32_t, 4> words{};
  Features::getCpuidEx(number, index, words.data());
  return std::bit_cast<Leaf>(words);
}

// Xbyak before 7 takes a union of features to mean any one of them.
template <class... Types>
bool has_all(const Features& features, const Types&... wanted) {
  return (features.has(wanted) && ...);
}

Isa widest_isa(const Features& features) {
  if (!has_all(features, Features::tAVX2, Features::tFMA, Features::tF16C)) return Isa::kPortable;
  const bool wide = has_all(features, Features::tAVX512F, Features::tAVX512DQ, Features::tAVX512BW,
                            Features::tAVX512VL);
  return wide ? Isa::kAvx512 : Isa::kAvx2;
}

Multipliers multipliers_of(const Features& features, Isa isa) {
  if (isa == Isa::kPortable) return {};
  if (isa == Isa::kAvx2) return {.bytes = features.has(Features::tAVX_VNNI)};
  return {.bytes = features.has(Features::tAVX512_VNNI),
          .bfloat16 = features.has(Features::tAVX512_BF16),
          .float16 = features.has(Features::tAVX512_FP16),
          .tiles = has_all(features, Features::tAMX_INT8, Features::tAMX_BF16)};
}

std::string brand_name() {
  const std::array leaves = {cpuid(0x80000002), cpuid(0x80000003), cpuid(0x80000004), Leaf()};
  std::string name = reinterpret_cast<const char*>(leaves.data());
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
}

// Xbyak reads AMD's caches only from 7.06 on. Both makers use one format, under different leaves.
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
  const Features features;
  Cpu found{.name = brand_name(),
            .is_amd = features.has(Features::tAMD),
            .widest_isa = widest_isa(features)};
  found.multipliers = multipliers_of(features, found.widest_isa);
  if (found.is_amd && cpuid(0x80000000).eax >= kAmdCaches) read_cache_leaves(found, kAmdCaches);
  if (!found.is_amd && cpuid(0).eax >= kIntelCaches) read_cache_leaves(found, kIntelCaches);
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
