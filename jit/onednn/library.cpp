#include "jit/kernel/kernel.h"

#ifdef EINJIT_HAVE_ONEDNN

#include <dlfcn.h>
#include <sched.h>

#include <array>

#include "core/error.h"
#include "jit/onednn/library.h"
#include "jit/runtime/code_memory.h"
#include "jit/runtime/sync.h"

namespace einjit::jit {
namespace onednn {
namespace {

constexpr const char* kFileName = "libdnnl.so.3";
// Local, so that PyTorch's own oneDNN and ours never see each other's symbols.
constexpr int kOpenFlags = RTLD_NOW | RTLD_LOCAL;

void* open_first(const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    if (void* handle = dlopen(concat(folder, "/", kFileName).c_str(), kOpenFlags)) return handle;
  }
  return dlopen(kFileName, kOpenFlags);
}

// Under OMP_PROC_BIND, libgomp pins the thread that loads it to one core, and with it every worker
// that the thread starts later.
void* open_keeping_affinity(const std::vector<std::string>& folders) {
  std::array<cpu_set_t, 8> affinity{};
  const bool known = sched_getaffinity(0, sizeof(affinity), affinity.data()) == 0;
  void* handle = open_first(folders);
  if (known) sched_setaffinity(0, sizeof(affinity), affinity.data());
  return handle;
}

// Gives the name of a missing function, or null.
const char* bind_functions(Library& api, void* handle) {
  const char* missing = nullptr;
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    if (!function) missing = name;
  };
#define EINJIT_BIND(name) bind(api.name, "dnnl_" #name);
  EINJIT_ONEDNN_FUNCTIONS(EINJIT_BIND)
#undef EINJIT_BIND
  return missing;
}

Library load(Isa isa) {
  if (!can_write_running_code()) {
    return {.status = "off: it needs memory that is both writable and executable"};
  }
  void* handle = dlopen(kFileName, kOpenFlags | RTLD_NOLOAD);
  const bool is_shared = handle != nullptr;
  if (!is_shared) handle = open_keeping_affinity(library_folders());
  if (!handle) return {.status = concat("not loaded: ", dlerror())};

  Library api;
  if (const char* missing = bind_functions(api, handle)) {
    return {.status = concat("off: ", kFileName, " lacks ", missing)};
  }
  // The loader bound oneDNN to the process's global OpenMP runtime if there was one.
  api.openmp = OpenMp::seen_by(RTLD_DEFAULT);
  if (!api.openmp) api.openmp = OpenMp::seen_by(handle);
  const dnnl_version_t& version = *api.version();
  if (version.cpu_runtime != DNNL_RUNTIME_SEQ &&
      (version.cpu_runtime != DNNL_RUNTIME_OMP || !api.openmp)) {
    return {.status = "off: this build of it cannot be kept to one thread"};
  }
  // These settings are global, so they are left alone if the host uses oneDNN too.
  if (!is_shared) {
    api.set_primitive_cache_capacity(0);  // Our cache holds the primitives, and counts them.
    if (isa == Isa::kAvx2) api.set_max_cpu_isa(dnnl_cpu_isa_avx2);
  }
  if (api.engine_create(&api.engine, dnnl_cpu, 0) != dnnl_success) {
    return {.status = "off: it has no CPU engine"};
  }
  constexpr unsigned kAmx = dnnl_cpu_isa_avx512_core_amx;
  api.has_tiles = (api.get_effective_cpu_isa() & kAmx) == kAmx;
  api.status = concat(version.major, ".", version.minor, ".", version.patch);
  return api;
}

constinit Lazy<Library> loaded;

}  // namespace

const Library& library() {
  const Isa isa = config().isa;
  const Lock lock(LockName::kOneDnn);
  return loaded.get([isa] { return load(isa); });
}

}  // namespace onednn

std::string onednn_status() {
  if (config().isa == Isa::kPortable) return "off: no code is generated";
  return onednn::library().status;
}

bool onednn_has_tiles() { return config().isa == Isa::kAvx512 && onednn::library().has_tiles; }

}  // namespace einjit::jit

#else

std::string einjit::jit::onednn_status() { return "off: einjit was built without it"; }
bool einjit::jit::onednn_has_tiles() { return false; }

#endif
