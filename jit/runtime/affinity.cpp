#include "jit/runtime/affinity.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "jit/runtime/openmp.h"
#include "jit/runtime/system.h"

namespace einjit::jit {
namespace {

constexpr std::array kBindingVariables = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                          "KMP_AFFINITY"};

// Wheels bring copies of their own, under names such as libgomp-a34b3233.so.1.
std::vector<std::string> loaded_openmp_libraries() {
  std::vector<std::string> paths;
  const auto visit = [](dl_phdr_info* library, size_t, void* found) {
    const std::string_view path = library->dlpi_name;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    for (const std::string_view stem : {"libgomp", "libiomp", "libomp"}) {
      if (name.starts_with(stem)) static_cast<std::vector<std::string>*>(found)->emplace_back(path);
    }
    return 0;
  };
  dl_iterate_phdr(visit, &paths);
  return paths;
}

std::vector<CpuSet> places_of(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return {};
  const OpenMp openmp = OpenMp::seen_by(library);
  std::vector<CpuSet> places(openmp.knows_places() ? openmp.place_count() : 0);
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> cpus(openmp.place_size(place));
    openmp.place_cpus(place, cpus.data());
    for (const int cpu : cpus) places[place].add(cpu);
  }
  dlclose(library);
  return places;
}

}  // namespace

CpuSet CpuSet::of_thread(pid_t id) {
  CpuSet cpus;
  return sched_getaffinity(id, sizeof(cpus.sets_), cpus.sets_.data()) == 0 ? cpus : CpuSet();
}

CpuSet CpuSet::of_process() {
  const CpuSet main_thread = of_thread(getpid());
  CpuSet cpus = of_thread(0);
  cpus.add(main_thread);
  // Asking starts some runtimes up, so they are left alone unless they bind.
  const auto is_set = [](const char* name) { return environment(name).has_value(); };
  if (std::ranges::none_of(kBindingVariables, is_set)) return cpus;
  for (const std::string& library : loaded_openmp_libraries()) {
    const std::vector<CpuSet> places = places_of(library);
    if (places.empty() || places.front() != main_thread) continue;
    for (const CpuSet& place : places) cpus.add(place);
  }
  return cpus;
}

int CpuSet::count() const { return CPU_COUNT_S(sizeof(sets_), sets_.data()); }

void CpuSet::add(int cpu) { CPU_SET_S(cpu, sizeof(sets_), sets_.data()); }

void CpuSet::add(const CpuSet& others) {
  CPU_OR_S(sizeof(sets_), sets_.data(), sets_.data(), others.sets_.data());
}

void CpuSet::confine(pthread_t thread) const {
  pthread_setaffinity_np(thread, sizeof(sets_), sets_.data());
}

bool CpuSet::operator==(const CpuSet& other) const {
  return CPU_EQUAL_S(sizeof(sets_), sets_.data(), other.sets_.data());
}

int usable_cpus() {
  const int allowed = CpuSet::of_process().count();
  const auto cpus = static_cast<double>(allowed > 0 ? allowed : sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1,
                  static_cast<int>(std::min(cpus, std::ceil(cgroup_cpu_quota().value_or(cpus)))));
}

}  // namespace einjit::jit
