#include "jit/runtime/system.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <vector>

namespace einjit::jit {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

bool lists(std::string_view names, std::string_view name) {
  return std::ranges::count(split(names, ','), name) > 0;
}

// The process's group under a v1 controller, or under v2 for an empty name.
std::optional<std::string> own_group(const std::string& root, std::string_view controller) {
  for (const std::string& line : split(read_system_file(root + "/proc/self/cgroup"), '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() >= 3 && lists(fields[1], controller)) {
      return line.substr(fields[0].size() + fields[1].size() + 2);
    }
  }
  return std::nullopt;
}

// The folders of the process's group and of its visible ancestors.
std::vector<std::string> group_folders(const std::string& root, std::string_view controller) {
  std::vector<std::string> folders;
  for (const std::string& line : split(read_system_file(root + "/proc/self/mountinfo"), '\n')) {
    // "id parent device subtree mount-point ... - type source options"
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (type != "cgroup2" && (type != "cgroup" || !lists(fields.back(), controller))) continue;
    std::string group = own_group(root, type == "cgroup" ? controller : "").value_or("");
    const std::string& subtree = fields[3];
    if (subtree != "/") group = group.starts_with(subtree) ? group.substr(subtree.size()) : "";
    const std::string mount = root + fields[4];
    for (; group.size() > 1 && group[0] == '/'; group.resize(group.rfind('/'))) {
      folders.push_back(mount + group);
    }
    folders.push_back(mount);
  }
  return folders;
}

std::optional<double> cpu_quota_of(const std::string& folder) {
  auto words = split(read_system_file(folder + "/cpu.max"), ' ');
  if (words.size() != 2) {
    words = {read_system_file(folder + "/cpu.cfs_quota_us"),
             read_system_file(folder + "/cpu.cfs_period_us")};
  }
  const auto quota = parse_count(words[0]);
  const auto period = parse_count(words[1]);
  if (!quota || !period || *period == 0) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

template <class Limit>
void tighten(std::optional<Limit>& limit, const std::optional<Limit>& other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

}  // namespace

std::string read_system_file(const std::string& path) {
  std::string text;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  std::array<char, 4096> chunk{};
  for (ssize_t count = 0; (count = read(file, chunk.data(), chunk.size())) > 0;) {
    text.append(chunk.data(), count);
  }
  close(file);
  return text;
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (!value || trimmed(value).empty()) return std::nullopt;
  return std::string(trimmed(value));
}

std::string expand_home(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::string head = path.substr(0, path.find('/'));
  glob_t home{};
  const bool known = glob(head.c_str(), GLOB_TILDE | GLOB_NOCHECK, nullptr, &home) == 0;
  std::string expanded = known ? home.gl_pathv[0] + path.substr(head.size()) : path;
  globfree(&home);
  return expanded;
}

std::optional<int64_t> parse_count(std::string_view text) {
  text = trimmed(text);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < 0) return std::nullopt;
  return value;
}

std::optional<int64_t> parse_bytes(std::string_view text) {
  text = trimmed(text);
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto count = parse_count(text.substr(0, digits));
  const std::string_view unit = trimmed(text.substr(digits));
  if (!count || unit.empty() || unit == "B") return count;
  const size_t power = std::string_view("KMGT").find(static_cast<char>(std::toupper(unit[0])));
  const std::string_view tail = unit.substr(1);
  if (power == std::string_view::npos || !(tail.empty() || tail == "B" || tail == "iB")) {
    return std::nullopt;
  }
  int64_t bytes = 0;
  if (__builtin_mul_overflow(*count, int64_t{1024} << (10 * power), &bytes)) return std::nullopt;
  return bytes;
}

std::optional<double> cgroup_cpu_quota(const std::string& root) {
  std::optional<double> quota;
  for (const std::string& folder : group_folders(root, "cpu")) tighten(quota, cpu_quota_of(folder));
  return quota;
}

std::optional<int64_t> cgroup_memory_limit(const std::string& root) {
  std::optional<int64_t> limit;
  for (const std::string& folder : group_folders(root, "memory")) {
    tighten(limit, parse_count(read_system_file(folder + "/memory.max")));
    tighten(limit, parse_count(read_system_file(folder + "/memory.limit_in_bytes")));
  }
  return limit;
}

int64_t memory_ceiling() {
  struct sysinfo machine{};
  if (sysinfo(&machine) != 0) return std::numeric_limits<int64_t>::max() / 4;
  const auto memory = static_cast<int64_t>(machine.totalram * machine.mem_unit);
  const auto swap = static_cast<int64_t>(machine.totalswap * machine.mem_unit);
  return std::min(memory, cgroup_memory_limit().value_or(memory)) + swap;
}

bool is_forked_process() {
  constexpr int64_t kForkedWithoutExec = 0x40;
  constexpr size_t kFlagsField = 7;  // Counted from the end of the name, which may hold anything.
  const std::string status = read_system_file("/proc/self/stat");
  const auto fields = split(status.substr(status.rfind(')') + 1), ' ');
  if (fields.size() <= kFlagsField) return false;
  return (parse_count(fields[kFlagsField]).value_or(0) & kForkedWithoutExec) != 0;
}

}  // namespace einjit::jit
