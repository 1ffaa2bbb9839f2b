#include "jit/x64/generated_kernel.h"

#include <memory>
#include <string>
#include <utility>

#include "core/error.h"
#include "jit/runtime/code_memory.h"

namespace einjit::jit::x64 {
namespace {

// It points to the entry, and owns all of the code.
using Code = std::shared_ptr<const void>;

template <class Function>
Function entry_of(const Code& code) {
  return reinterpret_cast<Function>(const_cast<void*>(code.get()));
}

class ConstantKernel final : public Kernel {
 public:
  ConstantKernel(Code code, int64_t code_bytes) : code_(std::move(code)) {
    entry_ = entry_of<Entry>(code_);
    backend_ = Backend::kXbyak;
    cached_bytes_ = code_bytes;
  }

 private:
  Code code_;
};

class SizedKernel final : public Kernel {
 public:
  SizedKernel(Code code, const Arguments& arguments, std::span<const int64_t> sizes)
      : code_(std::move(code)), values_(arguments.values_for(sizes)) {
    entry_ = enter;
    backend_ = Backend::kXbyak;
    iterations_ = arguments.iterations(values_);
    cached_bytes_ = static_cast<int64_t>(sizeof(*this) + (values_.size() * sizeof(int64_t)));
  }

 private:
  static void enter(char* const* pointers, int64_t accumulate, const Kernel* self) {
    using OpenEntry = void (*)(char* const* pointers, int64_t accumulate, const int64_t* arguments);
    const auto& kernel = *static_cast<const SizedKernel*>(self);
    entry_of<OpenEntry>(kernel.code_)(pointers, accumulate, kernel.values_.data());
  }

  Code code_;
  Dims values_;
};

class OpenKernel final : public Kernel {
 public:
  OpenKernel(Code code, int64_t code_bytes, Arguments arguments)
      : code_(std::move(code)), arguments_(std::move(arguments)) {
    backend_ = Backend::kXbyak;
    cached_bytes_ = code_bytes + arguments_.cached_bytes();
  }

  KernelPtr with_sizes(std::span<const int64_t> sizes) const override {
    return std::make_shared<SizedKernel>(code_, arguments_, sizes);
  }

 private:
  Code code_;
  Arguments arguments_;
};

void dump(const Assembler::Image& image) {
  std::string text =
      concat("kernel of ", image.bytes.size(), " bytes, entry at ", image.entry, ": ");
  for (const uint8_t byte : image.bytes) {
    text += "0123456789abcdef"[byte >> 4];
    text += "0123456789abcdef"[byte & 15];
  }
  debug_log(text);
}

}  // namespace

KernelPtr install_kernel(const Assembler::Image& image, Arguments arguments) {
  if (is_debugging(4)) dump(image);
  const std::shared_ptr<const void> start = install_code(image.bytes);
  if (!start) throw Declined("executable memory is refused");
  Code code(start, static_cast<const uint8_t*>(start.get()) + image.entry);
  const int64_t bytes = code_footprint(std::ssize(image.bytes));
  if (!arguments.any()) return std::make_shared<ConstantKernel>(std::move(code), bytes);
  return std::make_shared<OpenKernel>(std::move(code), bytes, std::move(arguments));
}

}  // namespace einjit::jit::x64
