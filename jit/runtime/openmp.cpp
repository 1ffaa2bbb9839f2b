#include "jit/runtime/openmp.h"

#include <dlfcn.h>

#include "jit/runtime/job.h"
#include "jit/runtime/sync.h"
#include "jit/runtime/system.h"

namespace einjit::jit {
namespace {

template <class Function>
void look_up(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
}

// A forked child inherits the records of a team, but not its threads, and would wait for ever.
OpenMp find_host_runtime() {
  if (is_forked_process()) return {};
  if (const OpenMp global = OpenMp::seen_by(RTLD_DEFAULT)) return global;
  void* local = dlopen("libgomp.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return local ? OpenMp::seen_by(local) : OpenMp();
}

constinit Lazy<OpenMp> host_runtime;

void serve_in_team(void* data) {
  Job& job = *static_cast<Job*>(data);
  const int worker = host_runtime.get().thread_number();
  if (worker == 0) {
    job.work(0);
    job.wait_for_helpers();  // The team's own barrier would not heed interrupts.
  } else if (worker < job.workers()) {
    job.expect_helpers(1);
    job.work(worker);
    job.leave();
  }
}

}  // namespace

OpenMp OpenMp::seen_by(void* library) {
  OpenMp found;
  look_up(library, "GOMP_parallel", found.parallel);
  look_up(library, "omp_get_thread_num", found.thread_number);
  look_up(library, "omp_in_parallel", found.in_parallel);
  look_up(library, "omp_get_max_threads", found.max_threads);
  look_up(library, "omp_set_num_threads", found.set_max_threads);
  look_up(library, "omp_get_num_places", found.place_count);
  look_up(library, "omp_get_place_num_procs", found.place_size);
  look_up(library, "omp_get_place_proc_ids", found.place_cpus);
  return found;
}

bool run_on_openmp_team(Job& job) {
  if (fork_depth() > 0) return false;
  const OpenMp& openmp = host_runtime.get(find_host_runtime);
  if (!openmp || openmp.max_threads() < 2 || openmp.in_parallel() != 0) return false;
  // Always the whole team: asking for fewer makes libgomp end threads and start them again later.
  openmp.parallel(serve_in_team, &job, 0, 0);
  return true;
}

}  // namespace einjit::jit
