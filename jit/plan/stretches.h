#pragma once

#include <vector>

#include "core/size_class.h"
#include "jit/ir/program.h"
#include "jit/plan/tile_loops.h"

namespace einjit::jit {

// A loop's span, with its tables in strides.
struct SpanTables {
  struct Table {
    int buffer = 0;
    Sizes strides;  // Bytes per element of each of the loop's axes.
  };

  SpanTables(const Loop& loop, const std::vector<Buffer>& buffers);

  Size extent;
  Dims lengths;
  std::vector<Table> from_start;
  std::vector<Table> from_end;
};

// Finds, at run time, the shortest stretch of a loop's span on which a slice may run.
class Stretches {
 public:
  struct Stretch {
    size_t kind = 0;  // 0 for all of the span, and then its lengths in turn.
    int64_t start = 0;
  };

  Stretches() = default;
  Stretches(const SpanTables& span, const std::vector<Loop::Axis>& axes, const SizeValues& values);

  size_t kinds() const { return lengths_.size() + 1; }
  int64_t length_of(size_t kind) const { return kind == 0 ? extent_ : lengths_[kind - 1]; }
  Stretch needed_by(const TileLoops::Position& slice, char* const* buffers) const;

 private:
  struct Table {
    int buffer = 0;
    Dims strides;
  };

  int64_t largest(const std::vector<Table>& tables, const TileLoops::Position& slice,
                  char* const* buffers) const;
  int32_t largest(const Table& table, const TileLoops::Position& slice, const char* place,
                  size_t axis) const;

  Dims extents_;
  Dims slices_;
  int64_t extent_ = 0;
  Dims lengths_;
  std::vector<Table> from_start_;
  std::vector<Table> from_end_;
};

// Per buffer of the loop's body, the bytes that one position of the span moves it. Each alias has
// one access.
Sizes span_strides(const Loop& loop);

}  // namespace einjit::jit
