#pragma once

#include <cstddef>
#include <cstdint>

namespace einjit::jit {

// 64-byte aligned memory. Large blocks are on huge pages and return to a bounded pool, because
// fresh pages can cost more than the arithmetic. Throws MemoryError with the size.
char* allocate_block(int64_t bytes);
void release_block(char* block, int64_t bytes) noexcept;

// The pool keeps only what the cache's entries leave of EINJIT_CACHE_BYTES.
void set_bytes_of_entries(int64_t bytes);
void trim_pool();
void empty_pool();
int64_t pooled_bytes();

class Block {
 public:
  explicit Block(int64_t bytes) : data_(allocate_block(bytes)), bytes_(bytes) {}
  ~Block() { release_block(data_, bytes_); }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  char* data() const { return data_; }

 private:
  char* data_;
  int64_t bytes_;
};

}  // namespace einjit::jit
