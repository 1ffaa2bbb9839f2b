#pragma once

#include <array>

#include "jit/portable/lanes.h"
#include "jit/portable/tiles.h"

// Every loop over a tile must be unrolled, or its sums would live in memory.
#define EINJIT_UNROLLED _Pragma("GCC unroll 24")

namespace einjit::jit::portable {

template <class Lanes>
[[gnu::always_inline]] inline void store_item(char* item, typename Lanes::Vector value,
                                              bool accumulate) {
  if (accumulate) value = Lanes::add(value, Lanes::first_lane(item));
  std::memcpy(item, &value, Lanes::kItemBytes);
}

// The slow way out of the registers, for an output that is not dense or is only partly stored.
template <class Lanes>
[[gnu::noinline]] void scatter(const char* sums, int rows, int columns, int64_t sum_bytes,
                               const TileLoops& loops, const TileCall& call, char* output) {
  for (int row = 0; row < rows; ++row) {
    for (int64_t column = call.skipped; column < columns; ++column) {
      store_item<Lanes>(output + row * loops.rows.output + column * loops.columns.output,
                        Lanes::first_lane(sums + (row * columns + column) * sum_bytes),
                        call.accumulate);
    }
  }
}

// Adding to -0 changes nothing, so a product that is not summed keeps the sign of its zero.
template <class Lanes>
typename Lanes::Vector initial_sum(const TileLoops& loops) {
  const typename Lanes::Vector zero = {};
  return loops.inner_sum.extent == 1 ? -zero : zero;
}

template <class Lanes, TileForm kForm, int kRows, int kVectors>
struct OuterTile {
  using Vector = typename Lanes::Vector;
  using Sums = Vector[kRows][kVectors];
  static constexpr bool kIsScalar = kForm == TileForm::kScalar;
  static constexpr int kColumns = kVectors * (kIsScalar ? 1 : Lanes::kLanes);

  [[gnu::always_inline]] static void step(Sums& sums, const TileLoops& loops, const char* left,
                                          const char* right) {
    decltype(Lanes::right(Vector())) rights[kVectors];
    EINJIT_UNROLLED for (int v = 0; v < kVectors; ++v) {
      rights[v] = Lanes::right(kIsScalar ? Lanes::first_lane(right + v * loops.columns.right)
                                         : read<Vector>(right + v * sizeof(Vector)));
    }
    EINJIT_UNROLLED for (int row = 0; row < kRows; ++row) {
      const char* lefts = left + row * loops.rows.left;
      EINJIT_UNROLLED for (int v = 0; v < kVectors; ++v) {
        sums[row][v] = Lanes::multiply_add(sums[row][v], left_at(loops, lefts, v), rights[v]);
      }
    }
  }

  [[gnu::always_inline]] static auto left_at(const TileLoops& loops, const char* row, int v) {
    if constexpr (kForm == TileForm::kBroadcast) {
      return Lanes::left_splat(row);
    } else if constexpr (kForm == TileForm::kBatch) {
      return Lanes::left(read<Vector>(row + v * sizeof(Vector)));
    } else {
      return Lanes::left(Lanes::first_lane(row + v * loops.columns.left));
    }
  }

  [[gnu::always_inline]] static void store(const Sums& sums, const TileLoops& loops,
                                           const TileCall& call, char* output) {
    if (kIsScalar || call.skipped > 0 || loops.columns.output != Lanes::kItemBytes) {
      Vector spilled[kRows * kVectors];
      EINJIT_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) {
        spilled[i] = sums[i / kVectors][i % kVectors];
      }
      scatter<Lanes>(reinterpret_cast<const char*>(spilled), kRows, kColumns,
                     kIsScalar ? sizeof(Vector) : Lanes::kItemBytes, loops, call, output);
      return;
    }
    const int64_t row_stride = loops.rows.output;
    const bool accumulate = call.accumulate;
    EINJIT_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) {
      char* target = output + i / kVectors * row_stride + i % kVectors * sizeof(Vector);
      Vector value = sums[i / kVectors][i % kVectors];
      if (accumulate) value = Lanes::add(value, read<Vector>(target));
      std::memcpy(target, &value, sizeof(value));
    }
  }

  static void run(const TileLoops& loops, const TileCall& call) {
    const Vector initial = initial_sum<Lanes>(loops);
    for (int64_t column = 0; column < call.repeats * kColumns; column += kColumns) {
      Sums sums;
      EINJIT_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i / kVectors][i % kVectors] = initial;
      }
      int64_t outer = 0;
      do {
        const char* left = call.left + column * loops.columns.left + outer * loops.outer_sum.left;
        const char* right =
            call.right + column * loops.columns.right + outer * loops.outer_sum.right;
        int64_t remaining = loops.inner_sum.extent;
        do {
          step(sums, loops, left, right);
          left += loops.inner_sum.left;
          right += loops.inner_sum.right;
        } while (--remaining > 0);
      } while (++outer < loops.outer_sum.extent);
      store(sums, loops, call, call.output + column * loops.columns.output);
    }
  }
};

// A small tile hides the latency of its sums by keeping several for each output.
template <class Lanes, int kRows, int kColumns>
struct DotTile {
  using Vector = typename Lanes::Vector;
  static constexpr int kOutputs = kRows * kColumns;
  static constexpr int kChains = kOutputs == 1 ? 4 : 1;
  using Sums = Vector[kChains][kOutputs];

  template <class Load>
  [[gnu::always_inline]] static void step(Vector (&sums)[kOutputs], const TileLoops& loops,
                                          const char* left, const char* right, const Load& load) {
    EINJIT_UNROLLED for (int i = 0; i < kOutputs; ++i) {
      sums[i] =
          Lanes::multiply_add(sums[i], Lanes::left(load(left + i / kColumns * loops.rows.left)),
                              Lanes::right(load(right + i % kColumns * loops.columns.right)));
    }
  }

  [[gnu::always_inline]] static void sweep(Sums& sums, const TileLoops& loops, const char* left,
                                           const char* right) {
    constexpr int64_t kBytes = sizeof(Vector);
    const auto whole = [](const char* address) { return read<Vector>(address); };
    const auto single = [](const char* address) { return Lanes::first_lane(address); };
    const int64_t end = loops.inner_sum.extent * Lanes::kItemBytes;
    int64_t at = 0;
    for (; at + kChains * kBytes <= end; at += kChains * kBytes) {
      EINJIT_UNROLLED for (int chain = 0; chain < kChains; ++chain) {
        step(sums[chain], loops, left + at + chain * kBytes, right + at + chain * kBytes, whole);
      }
    }
    for (; kChains > 1 && at + kBytes <= end; at += kBytes) {
      step(sums[0], loops, left + at, right + at, whole);
    }
    for (; Lanes::kLanes > 1 && at < end; at += Lanes::kItemBytes) {
      step(sums[0], loops, left + at, right + at, single);
    }
  }

  [[gnu::noinline]] static void store(const Vector (&totals)[kOutputs], const TileLoops& loops,
                                      bool accumulate, char* output) {
    _Pragma("GCC unroll 1") for (int i = 0; i < kOutputs; ++i) {
      const char* lanes = reinterpret_cast<const char*>(&totals[i]);
      Vector total = totals[i];
      for (int lane = 1; lane < Lanes::kLanes; ++lane) {
        total = Lanes::add(total, Lanes::first_lane(lanes + lane * Lanes::kItemBytes));
      }
      store_item<Lanes>(
          output + i / kColumns * loops.rows.output + i % kColumns * loops.columns.output, total,
          accumulate);
    }
  }

  static void run(const TileLoops& loops, const TileCall& call) {
    for (int64_t column = 0; column < call.repeats * kColumns; column += kColumns) {
      Sums sums;
      EINJIT_UNROLLED for (int i = 0; i < kChains * kOutputs; ++i) {
        sums[i / kOutputs][i % kOutputs] = Vector{};
      }
      for (int64_t outer = 0; outer < loops.outer_sum.extent; ++outer) {
        sweep(sums, loops, call.left + outer * loops.outer_sum.left,
              call.right + column * loops.columns.right + outer * loops.outer_sum.right);
      }
      Vector totals[kOutputs];
      EINJIT_UNROLLED for (int i = 0; i < kOutputs; ++i) totals[i] = sums[0][i];
      EINJIT_UNROLLED for (int chain = 1; chain < kChains; ++chain) {
        totals[0] = Lanes::add(totals[0], sums[chain][0]);
      }
      store(totals, loops, call.accumulate, call.output + column * loops.columns.output);
    }
  }
};

template <class Lanes, TileForm kForm, int kRows, int kVectors>
constexpr TileRoutine outer_tile() {
  using Code = OuterTile<Lanes, kForm, kRows, kVectors>;
  return {kForm, kRows, Code::kColumns, Code::run};
}

template <class Lanes, int kRows, int kColumns>
constexpr TileRoutine dot_tile() {
  return {TileForm::kDot, kRows, kColumns, DotTile<Lanes, kRows, kColumns>::run};
}

// The width at which four rows fill the accumulators, or six of real floats do.
inline constexpr int kWide = kVectorRegisters / 8;

// What every type has. `more` are larger tiles, or others of use where speed matters most.
template <class Lanes, class... More>
constexpr auto tile_set(More... more) {
  return std::array{more...,
                    outer_tile<Lanes, TileForm::kBroadcast, 4, kWide>(),
                    outer_tile<Lanes, TileForm::kBroadcast, 4, 1>(),
                    outer_tile<Lanes, TileForm::kBroadcast, 1, 4>(),
                    outer_tile<Lanes, TileForm::kBroadcast, 1, 1>(),
                    outer_tile<Lanes, TileForm::kBatch, 1, 4>(),
                    outer_tile<Lanes, TileForm::kBatch, 1, 1>(),
                    dot_tile<Lanes, 4, 1>(),
                    dot_tile<Lanes, 1, 1>(),
                    outer_tile<Lanes, TileForm::kScalar, 4, 1>(),
                    outer_tile<Lanes, TileForm::kScalar, 1, 4>(),
                    outer_tile<Lanes, TileForm::kScalar, 1, 1>()};
}

}  // namespace einjit::jit::portable

#undef EINJIT_UNROLLED
