#pragma once

#include <pthread.h>
#include <sched.h>

#include <array>

// The CPUs on which einjit's threads run.
namespace einjit::jit {

class CpuSet {
 public:
  // Where the thread with this id may run; 0 is the caller. Empty if the system does not say.
  static CpuSet of_thread(pid_t id);

  // Those of the main thread and of the caller. An OpenMP runtime that is told to bind its threads
  // pins the main thread to its first place as it loads: all its places then count.
  static CpuSet of_process();

  int count() const;
  void add(int cpu);
  void add(const CpuSet& others);
  void confine(pthread_t thread) const;
  bool operator==(const CpuSet& other) const;

 private:
  std::array<cpu_set_t, 8> sets_{};
};

// The CPUs that affinity and the control groups' quota allow, at least 1.
int usable_cpus();

}  // namespace einjit::jit
