#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "jit/runtime/config.h"

namespace einjit::jit::testing {

// Whether `body` returns true in a forked child, without hanging.
template <class Body>
bool succeeds_in_child(const Body& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

// Changes the configuration, and starts from empty caches.
class ScopedConfig {
 public:
  template <class Change>
  explicit ScopedConfig(const Change& change) {
    Config changed = original_;
    change(changed);
    set_config(changed);
  }
  ~ScopedConfig() { set_config(original_); }

 private:
  Config original_ = config();
};

class TemporaryFolder {
 public:
  TemporaryFolder() { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  void write(const std::string& name, const std::string& text) const {
    const std::filesystem::path file = path_ + "/" + name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text;
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "einjit-XXXXXX";
};

}  // namespace einjit::jit::testing
