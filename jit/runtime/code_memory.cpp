#include "jit/runtime/code_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <list>
#include <vector>

#include "core/error.h"
#include "core/layout.h"
#include "jit/runtime/config.h"
#include "jit/runtime/sync.h"

// Each piece of code has whole pages, so that sealing one never touches another that may be
// running. Free pages are sealed too, which keeps a mapping one mapping however it is divided. Only
// a short window of free pages is writable, and pieces are cut from its front: installing one then
// costs a single system call.
namespace einjit::jit {
namespace {

constexpr int64_t kMappingBytes = int64_t{4} << 20;
constexpr int64_t kWindowBytes = int64_t{64} << 10;
constexpr int kWritable = PROT_READ | PROT_WRITE;
constexpr int kSealed = PROT_READ | PROT_EXEC;

char* map_pages(int64_t bytes, int protection) {
  void* pages = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : static_cast<char*>(pages);
}

bool can_protect_as(int protection) {
  char* page = map_pages(getpagesize(), kWritable);
  if (!page) return true;  // A lack of memory is no refusal, and is reported where it matters.
  const bool allowed = mprotect(page, getpagesize(), protection) == 0 || errno == ENOMEM;
  munmap(page, getpagesize());
  return allowed;
}

struct Mapping {
  char* base = nullptr;
  std::vector<char> taken;  // Per page: holds code, or belongs to the window.

  int64_t pages() const { return std::ssize(taken); }
};

struct Run {
  Mapping* mapping = nullptr;
  int64_t first = 0;
  int64_t pages = 0;

  char* address() const { return mapping->base + first * getpagesize(); }
  int64_t bytes() const { return pages * getpagesize(); }
  bool protect(int protection) const { return mprotect(address(), bytes(), protection) == 0; }
  void mark(bool taken) const { std::fill_n(mapping->taken.begin() + first, pages, taken); }
};

// The first run of at least `least` free pages at or after `from`, cut to `most`.
Run find_free(Mapping& mapping, int64_t from, int64_t least, int64_t most) {
  const auto begin = mapping.taken.begin();
  const auto first = std::search_n(begin + from, mapping.taken.end(), least, 0);
  const auto end = std::find(first, first + std::min(most, mapping.taken.end() - first), 1);
  return {&mapping, first - begin, end - first};
}

// Guarded by LockName::kCode. A failure gives an empty run, and leaves its cause in errno.
class CodePages {
 public:
  Run install(std::span<const uint8_t> code) {
    const int64_t pages = code_footprint(std::ssize(code)) / getpagesize();
    if (window_.pages < pages && !move_window(pages)) return {};
    const Run piece{window_.mapping, window_.first, pages};
    std::memcpy(piece.address(), code.data(), code.size());
    __builtin___clear_cache(piece.address(), piece.address() + code.size());
    if (!piece.protect(kSealed)) return {};
    window_.first += pages;
    window_.pages -= pages;
    return piece;
  }

  void trim() {
    std::erase_if(mappings_, [this](const Mapping& mapping) {
      if (&mapping == window_.mapping || std::ranges::count(mapping.taken, 1) > 0) return false;
      return munmap(mapping.base, mapping.pages() * getpagesize()) == 0;
    });
    for (Mapping& mapping : mappings_) {
      for (Run run = find_free(mapping, 0, 1, mapping.pages()); run.pages > 0;
           run = find_free(mapping, run.first + run.pages, 1, mapping.pages())) {
        madvise(run.address(), run.bytes(), MADV_DONTNEED);
      }
    }
  }

 private:
  bool move_window(int64_t least) {
    if (window_.pages > 0) {
      if (!window_.protect(kSealed)) return false;
      window_.mark(false);
      window_.pages = 0;
    }
    const Run run = find_room(least, std::max(least, kWindowBytes / getpagesize()));
    if (run.pages == 0 || !run.protect(kWritable)) return false;
#ifdef MADV_POPULATE_WRITE
    madvise(run.address(), run.bytes(), MADV_POPULATE_WRITE);  // Cheaper than a fault per page.
#endif
    run.mark(true);
    window_ = run;
    return true;
  }

  // A whole window where there is one; else scraps, if they are too many to leave idle.
  Run find_room(int64_t least, int64_t most) {
    for (Mapping& mapping : mappings_) {
      if (const Run run = find_free(mapping, 0, most, most); run.pages > 0) return run;
    }
    for (Mapping& mapping : mappings_) {
      if (std::ranges::count(mapping.taken, 0) < mapping.pages() / 8) continue;
      if (const Run run = find_free(mapping, 0, least, most); run.pages > 0) return run;
    }
    const int64_t bytes = std::max(kMappingBytes, most * getpagesize());
    Mapping& mapping =
        mappings_.emplace_back(Mapping{nullptr, std::vector<char>(bytes / getpagesize())});
    mapping.base = map_pages(bytes, kSealed);
    if (mapping.base) return {&mapping, 0, most};
    mappings_.pop_back();
    return {};
  }

  std::list<Mapping> mappings_;
  Run window_;
};

constinit Lazy<CodePages> code_pages;

}  // namespace

std::shared_ptr<const void> install_code(std::span<const uint8_t> code) {
  Run piece;
  int error = 0;
  {
    const Lock lock(LockName::kCode);
    piece = code_pages.get().install(code);
    error = errno;
  }
  if (piece.pages > 0) {
    return {piece.address(), [piece](const void*) {
              const Lock lock(LockName::kCode);
              piece.mark(false);
            }};
  }
  if (error == ENOMEM) {
    throw MemoryError(concat("unable to allocate ", code.size(), " bytes for generated code"));
  }
  note_executable_memory_refused();
  return nullptr;
}

int64_t code_footprint(int64_t bytes) {
  return round_up(std::max<int64_t>(bytes, 1), getpagesize());
}

void trim_code_memory() {
  const Lock lock(LockName::kCode);
  code_pages.get().trim();
}

bool can_seal_code() { return can_protect_as(kSealed); }

bool can_write_running_code() { return can_protect_as(kSealed | kWritable); }

}  // namespace einjit::jit
