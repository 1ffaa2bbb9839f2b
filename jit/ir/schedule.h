#pragma once

#include <array>
#include <vector>

#include "core/layout.h"

// What scheduling writes into a program. None of it changes what the program means.
namespace einjit::jit {

// Where an operand is expected to be when a kernel reaches for it.
enum class Locality : uint8_t { kScratch, kNear, kFar };

// What is known of a buffer beyond its layout.
struct BufferTraits {
  Locality locality = Locality::kFar;
  bool is_recent = false;           // Though far, it is no further than the third-level cache.
  bool aligned = false;             // To a cache line.
  bool bypasses_cache = false;      // A result too large to be still in cache when it is read.
  bool reorderable = false;         // Its strides, though set, may change for a large gain.
  bool fetches_next_slice = false;  // Being in cache already, it can spare the time.
  Size period = 1;                  // For how many slices in a row it is the same bytes.
  Size next_slice = 0;              // The bytes from here to where the next slice will be.
};

// How a statement runs: it is cut into cache tiles, and on each tile up to five kernels run. The
// axes are those of its Task.
//
//   pack, pack   a factor is evaluated into scratch memory, in the layout that suits the vectors
//   compute      the products are folded, into the output or into scratch memory
//   widen        now and then, a very long single-precision sum moves on into double precision
//   finish       the epilogue, the conversion, and the move into the output's layout
struct Schedule {
  int vector_axis = -1;
  std::array<bool, 2> packed = {false, false};
  bool staged = false;  // Whether `compute` writes to scratch memory.
  bool widened = false;
  bool onednn = false;
  bool in_words = false;     // Whether the axes are those of the task in words.
  bool spills = false;       // Whether scratch memory may outgrow the second-level cache.
  bool brief = false;        // So short that generating its code would be felt beside running it.
  bool looks_ahead = false;  // Whether `compute` fetches the next tile from memory.

  std::vector<int> kernel_order;  // All axes, outermost first, the folded ones last.
  std::vector<int> tile_order;    // The axes that are not folded, outermost first.
  int inner_tile_loops = 0;       // How many of those run inside the folded axes' tile loops.
  Dims tile;

  int threads = 1;
  int64_t parts = 1;   // Shares of the inner tile loops that run as tasks of their own.
  int64_t splits = 1;  // Shares of the folded tile loops, each with a partial result.
  double cycles = 0;
};

}  // namespace einjit::jit
