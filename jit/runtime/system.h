#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What the operating system grants this process.
namespace einjit::jit {

// The contents of a small file, or nothing if it cannot be read.
std::string read_system_file(const std::string& path);

// A variable's value, without blanks around it; an empty one counts as unset.
std::optional<std::string> environment(const char* name);

// With a leading ~ or ~user expanded, as a shell would have done.
std::string expand_home(const std::string& path);

// A non-negative decimal integer that fills `text` but for blanks around it.
std::optional<int64_t> parse_count(std::string_view text);
// The same with an optional binary unit: "48K", "512MiB", "2 GB".
std::optional<int64_t> parse_bytes(std::string_view text);

// The tightest limits of the process's control groups (v1 or v2) and their ancestors. `root` is
// prefixed to every path.
std::optional<double> cgroup_cpu_quota(const std::string& root = "");
std::optional<int64_t> cgroup_memory_limit(const std::string& root = "");

// More bytes than this cannot all be written.
int64_t memory_ceiling();

// Whether the process came from a fork with no exec since, even before this library was loaded.
bool is_forked_process();

}  // namespace einjit::jit
