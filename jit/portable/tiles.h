#pragma once

#include <cstdint>
#include <span>

#include "core/dtype.h"

// Register tiles for output[row, column] (+)= sum of left * right.
namespace einjit::jit::portable {

struct TileLoop {
  int64_t extent = 1;
  int64_t left = 0;
  int64_t right = 0;
  int64_t output = 0;
};

// In every form the right factor stays put along the rows.
enum class TileForm : uint8_t {
  kBroadcast,  // Along the columns, the right factor is dense and the left stays put.
  kBatch,      // Both are dense along the columns.
  kDot,        // Both are dense along the inner sum, and the left stays put along the columns.
  kScalar,     // Any strides.
};

struct TileLoops {
  TileLoop rows;
  TileLoop columns;
  TileLoop outer_sum;
  TileLoop inner_sum;
};

struct TileCall {
  const char* left;
  const char* right;
  char* output;
  int64_t repeats;  // Tiles to compute, side by side.
  int64_t skipped;  // Leading columns that are computed but not stored.
  bool accumulate;
};

struct TileRoutine {
  TileForm form;
  int rows;
  int columns;
  void (*run)(const TileLoops& loops, const TileCall& call);
};

// The tiles of a type. Every height of a form comes with the form's smallest width, and 1 is a
// height.
std::span<const TileRoutine> real_tiles(DType dtype);
std::span<const TileRoutine> complex_tiles(DType dtype);
std::span<const TileRoutine> exact_tiles(DType dtype);

}  // namespace einjit::jit::portable
