#pragma once

namespace einjit::jit {

// The entry points of an OpenMP runtime that something else has loaded. We link to none.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int (*in_parallel)() = nullptr;
  int (*max_threads)() = nullptr;
  void (*set_max_threads)(int) = nullptr;
  int (*place_count)() = nullptr;
  int (*place_size)(int place) = nullptr;
  void (*place_cpus)(int place, int* cpus) = nullptr;

  // The runtime that a `dlopen` handle, or RTLD_DEFAULT, leads to.
  static OpenMp seen_by(void* library);

  explicit operator bool() const {
    return parallel && thread_number && in_parallel && max_threads && set_max_threads;
  }
  bool knows_places() const { return place_count && place_size && place_cpus; }
};

}  // namespace einjit::jit
