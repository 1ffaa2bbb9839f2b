#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace einjit::jit {

enum class Backend : uint8_t { kXbyak, kOneDnn, kPortable };
enum class Isa : uint8_t { kPortable, kAvx2, kAvx512 };

std::string_view name_of(Backend backend);
std::string_view name_of(Isa isa);

// The instructions that multiply narrow types, at the widest vectors.
struct Multipliers {
  bool bytes = false;     // VNNI.
  bool bfloat16 = false;  // AVX512-BF16.
  bool float16 = false;   // AVX512-FP16.
  bool tiles = false;     // AMX, for bytes and bfloat16.
};

struct Cpu {
  std::string name;
  bool is_amd = false;
  Isa widest_isa = Isa::kPortable;  // kAvx2 implies FMA and F16C; kAvx512, F, DQ, BW and VL.
  int64_t l1_bytes = 0;             // Per core, data.
  int64_t l2_bytes = 0;             // Per core.
  int64_t l3_bytes = 0;
  int cores_per_l3 = 0;  // 0 where it is unknown.
  Multipliers multipliers;
};
const Cpu& cpu();

// The EINJIT_* variables, read on first use. A bad value is a ValueError that names it.
struct Config {
  std::optional<Backend> backend;
  Isa isa = Isa::kPortable;  // What to generate: kPortable where executable memory is refused.
  int64_t cache_bytes = 0;
  std::string cache_dir;
  int debug = 0;
};
const Config& config();

// For tests: replaces the configuration and clears the caches. No call may be running.
void set_config(const Config& replacement);

// Switches to the portable kernels for good, with one warning.
void note_executable_memory_refused();

// A folder to search for oneDNN before the system's, such as a Python environment's lib/.
void add_library_folder(std::string folder);
std::vector<std::string> library_folders();

inline bool is_debugging(int level) { return config().debug >= level; }
// Prints a line to stderr. Callers check `is_debugging` first.
void debug_log(std::string_view line);

// Reports through the installed handler, or to stderr. Never throws.
void warn(std::string_view message);
void set_warning_handler(void (*handler)(std::string_view message));

}  // namespace einjit::jit
