#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "core/error.h"
#include "jit/kernel/loops.h"
#include "jit/portable/portable.h"
#include "jit/portable/tiles.h"

namespace einjit::jit::portable {
namespace {

constexpr size_t kOperands = 3;
constexpr int kLeft = 0;
constexpr int kRight = 1;
constexpr int kOutput = 2;
constexpr int64_t kUsefulRows = 4;
constexpr int64_t kShortDot = 8;
constexpr int64_t kMaxTileBytes = 512;

std::span<const TileRoutine> tiles_of(DType dtype) {
  if (is_complex(dtype)) return complex_tiles(dtype);
  return is_inexact(dtype) ? real_tiles(dtype) : exact_tiles(dtype);
}

// Equal tiles side by side, from `first_column` on.
struct Strip {
  const TileRoutine* tile;
  int64_t first_column;
  int64_t repeats;
  int64_t skipped;
};

// Rows that are covered by tiles of one height.
struct Band {
  int64_t first_row;
  int64_t end_row;
  std::vector<Strip> strips;
};

template <class Size>
const TileRoutine* largest(std::span<const TileRoutine> tiles, TileForm form,
                           const Size& size_if_fitting) {
  const TileRoutine* best = nullptr;
  for (const TileRoutine& tile : tiles) {
    if (tile.form == form && size_if_fitting(tile) > (best ? size_if_fitting(*best) : 0)) {
      best = &tile;
    }
  }
  return best;
}

int64_t lanes_of(std::span<const TileRoutine> tiles) {
  int lanes = 0;
  for (const TileRoutine& tile : tiles) {
    if (tile.form == TileForm::kBatch && (lanes == 0 || tile.columns < lanes)) lanes = tile.columns;
  }
  return lanes;
}

// A remainder narrower than a vector is covered by one that reaches back over finished columns.
std::vector<Strip> cover_columns(std::span<const TileRoutine> tiles, TileForm form, int height,
                                 int64_t columns) {
  const auto widest_within = [&](int64_t room) {
    return largest(tiles, form, [&](const TileRoutine& tile) {
      return tile.rows == height && tile.columns <= room ? tile.columns : 0;
    });
  };
  std::vector<Strip> strips;
  int64_t done = 0;
  while (const TileRoutine* tile = widest_within(columns - done)) {
    strips.push_back({tile, done, (columns - done) / tile->columns, 0});
    done += strips.back().repeats * tile->columns;
  }
  if (done < columns) {
    const TileRoutine* tile = widest_within(lanes_of(tiles));
    strips.push_back({tile, columns - tile->columns, 1, tile->columns - (columns - done)});
  }
  return strips;
}

std::vector<Band> cover(std::span<const TileRoutine> tiles, TileForm form, const TileLoops& loops) {
  std::vector<Band> bands;
  for (int64_t done = 0; done < loops.rows.extent; done = bands.back().end_row) {
    const int64_t room = loops.rows.extent - done;
    // Two tiles of four rows keep more sums going than one of six and one of two.
    const int64_t tallest = room == 2 * kUsefulRows ? kUsefulRows : room;
    const int height = largest(tiles, form, [tallest](const TileRoutine& tile) {
                         return tile.rows <= tallest ? tile.rows : 0;
                       })->rows;
    bands.push_back({done, done + room / height * height,
                     cover_columns(tiles, form, height, loops.columns.extent)});
  }
  return bands;
}

TileForm form_along(const NestLoop& loop, int64_t item_bytes, int64_t lanes) {
  const auto [least, most] = std::minmax(loop.strides[kLeft], loop.strides[kRight]);
  if (most != item_bytes || loop.extent < lanes) return TileForm::kScalar;
  if (least == item_bytes) return loop.folds() ? TileForm::kDot : TileForm::kBatch;
  return least == 0 && !loop.folds() ? TileForm::kBroadcast : TileForm::kScalar;
}

double vector_score(const NestLoop& loop, int64_t item_bytes, int64_t lanes) {
  const TileForm form = form_along(loop, item_bytes, lanes);
  if (form == TileForm::kScalar) return 0;
  // Scalar tiles run along a long axis in one call, which short vectors cannot.
  if (form == TileForm::kDot && loop.extent <= 3 * lanes && loop.extent <= kShortDot) return 0;
  if (form == TileForm::kBatch && loop.extent < kUsefulRows) return 0;
  if (loop.hinted) return 8;
  if (form == TileForm::kDot) return loop.extent >= 4 * lanes ? 3 : 1;
  const double score = form == TileForm::kBroadcast ? 2.5 : 2;
  return loop.strides[kOutput] == item_bytes ? 2 * score : score;
}

// Scores the output loops along which one factor stays put: any that fill a tile are equal.
auto reusing(int factor) {
  return [factor](const NestLoop& loop) {
    return !loop.folds() && loop.strides[factor] == 0 ? std::min(loop.extent, kUsefulRows) : 0;
  };
}

int64_t longest_sum(const NestLoop& loop) { return loop.folds() ? loop.extent : 0; }

// Rounding errors grow with the terms that one accumulator adds in a row. A schedule counts on
// partial sums to bound them, and the tiles have few.
int64_t longest_run(DType dtype, TileForm form) {
  const int64_t terms = form == TileForm::kScalar ? 128 : form == TileForm::kDot ? 256 : 512;
  return real_of(dtype) == DType::kFloat32 ? terms : 4 * terms;
}

// A long sum is taken in pieces of these extents, whose total then goes to the output.
struct Pieces {
  int64_t outer = 0;
  int64_t inner = 0;
  std::vector<NestLoop> other_sums;
  int64_t item_bytes = 0;
  PointwiseLoop add = nullptr;
};

class ProductKernel final : public Kernel {
 public:
  ProductKernel(const Nest& nest, std::pair<int, int> factors, int vector_axis)
      : left_(factors.first),
        right_(factors.second),
        output_(static_cast<int>(nest.inputs.size())),
        outer_(product_loops(nest, vector_axis)) {
    const std::span<const TileRoutine> tiles = tiles_of(nest.output.dtype);
    const TileForm form = choose_tile_loops(item_size(nest.output.dtype), lanes_of(tiles));
    std::stable_partition(outer_.begin(), outer_.end(),
                          [](const NestLoop& loop) { return !loop.folds(); });
    bands_ = cover(tiles, form, loops_);
    if (is_inexact(nest.output.dtype)) cut_long_sums(nest.output.dtype, form, lanes_of(tiles));
    entry_ = enter;
    cached_bytes_ = static_cast<int64_t>(sizeof(*this) + nest.rank() * 2 * sizeof(NestLoop) +
                                         bands_.size() * (sizeof(Band) + 4 * sizeof(Strip)));
  }

 private:
  static TileLoop tile_loop(const NestLoop& loop) {
    return {loop.extent, loop.strides[kLeft], loop.strides[kRight], loop.strides[kOutput]};
  }

  template <class Score>
  TileLoop take(const Score& score) {
    return tile_loop(take_best_loop(outer_, kOperands, score));
  }

  // Makes the left factor the one that the rows move, and along `vector` the one that stays put.
  void orient(NestLoop& vector, TileForm form) {
    const auto best = [this](int factor) {
      int64_t score = 0;
      for (const NestLoop& loop : outer_) score = std::max(score, reusing(factor)(loop));
      return score;
    };
    const bool is_right =
        form == TileForm::kBroadcast ? vector.strides[kLeft] == 0 : best(kRight) >= best(kLeft);
    if (is_right) return;
    std::swap(left_, right_);
    std::swap(vector.strides[kLeft], vector.strides[kRight]);
    for (NestLoop& loop : outer_) std::swap(loop.strides[kLeft], loop.strides[kRight]);
  }

  TileForm choose_tile_loops(int64_t item_bytes, int64_t lanes) {
    NestLoop vector = take_best_loop(outer_, kOperands, [&](const NestLoop& loop) {
      return vector_score(loop, item_bytes, lanes);
    });
    const TileForm form = form_along(vector, item_bytes, lanes);
    orient(vector, form);
    loops_.rows = take(reusing(kRight));
    loops_.inner_sum = form == TileForm::kDot ? tile_loop(vector) : take(longest_sum);
    loops_.outer_sum = take(longest_sum);
    if (form == TileForm::kDot) {
      loops_.columns = take(reusing(kLeft));
    } else if (form == TileForm::kScalar) {
      loops_.columns = take([](const NestLoop& loop) {
        return loop.folds() ? 0 : std::min(loop.extent, kUsefulRows);
      });
    } else {
      loops_.columns = tile_loop(vector);
    }
    return form;
  }

  void cut_long_sums(DType dtype, TileForm form, int64_t lanes) {
    const int64_t limit = longest_run(dtype, form);
    const int64_t width = form == TileForm::kDot ? lanes : 1;
    const int64_t inner_terms = loops_.inner_sum.extent / width + loops_.inner_sum.extent % width;
    const auto other_sums = std::ranges::find_if(outer_, &NestLoop::folds);
    int64_t terms = inner_terms * loops_.outer_sum.extent;
    for (auto loop = other_sums; loop != outer_.end(); ++loop) terms *= loop->extent;
    if (terms <= limit) return;
    pieces_ = {std::max<int64_t>(1, limit / inner_terms),
               limit * width,
               {other_sums, outer_.end()},
               item_size(dtype),
               pointwise_loop(Pointwise::kAdd, dtype)};
    outer_.erase(other_sums, outer_.end());
  }

  // Leaves one tile's sums in `sums`, densely.
  void sum_pieces(const TileRoutine& tile, const char* left, const char* right, char* sums) const {
    TileLoops piece = loops_;
    piece.columns.output = pieces_.item_bytes;
    piece.rows.output = tile.columns * pieces_.item_bytes;
    ensure(tile.rows * piece.rows.output <= kMaxTileBytes, "a tile is larger than its buffer");
    const TileLoop& outer = loops_.outer_sum;
    const TileLoop& inner = loops_.inner_sum;
    walk_product(pieces_.other_sums, left, right, sums, false,
                 [&](const char* a, const char* b, char* /*output*/, bool accumulate) {
                   for (int64_t i = 0; i < outer.extent; i += pieces_.outer) {
                     piece.outer_sum.extent = std::min(pieces_.outer, outer.extent - i);
                     for (int64_t j = 0; j < inner.extent; j += pieces_.inner) {
                       piece.inner_sum.extent = std::min(pieces_.inner, inner.extent - j);
                       tile.run(piece, {a + i * outer.left + j * inner.left,
                                        b + i * outer.right + j * inner.right, sums, 1, 0,
                                        accumulate || i + j > 0});
                     }
                   }
                 });
  }

  void run_in_pieces(const TileRoutine& tile, const TileCall& call) const {
    const int64_t bytes = pieces_.item_bytes;
    const TileLoop& columns = loops_.columns;
    alignas(16) char sums[kMaxTileBytes];
    alignas(16) char earlier[kMaxTileBytes];
    for (int64_t first = 0; first < call.repeats * tile.columns; first += tile.columns) {
      const auto for_each_item = [&](const auto& visit) {
        for (int64_t row = 0; row < tile.rows; ++row) {
          for (int64_t column = call.skipped; column < tile.columns; ++column) {
            visit(call.output + row * loops_.rows.output + (first + column) * columns.output,
                  (row * tile.columns + column) * bytes);
          }
        }
      };
      sum_pieces(tile, call.left + first * columns.left, call.right + first * columns.right, sums);
      if (call.accumulate) {
        const int64_t count = int64_t{tile.rows} * tile.columns;
        std::memset(earlier, 0, count * bytes);
        for_each_item([&](char* item, int64_t at) { std::memcpy(earlier + at, item, bytes); });
        pieces_.add(std::array<const void*, 2>{earlier, sums}.data(), sums, count);
      }
      for_each_item([&](char* item, int64_t at) { std::memcpy(item, sums + at, bytes); });
    }
  }

  void run_tiles(const char* left, const char* right, char* output, bool accumulate) const {
    const TileLoop& rows = loops_.rows;
    const TileLoop& columns = loops_.columns;
    for (const Band& band : bands_) {
      for (int64_t row = band.first_row; row < band.end_row; row += band.strips[0].tile->rows) {
        for (const auto& [tile, column, repeats, skipped] : band.strips) {
          const TileCall call = {left + row * rows.left + column * columns.left,
                                 right + column * columns.right,
                                 output + row * rows.output + column * columns.output,
                                 repeats,
                                 skipped,
                                 accumulate};
          pieces_.add ? run_in_pieces(*tile, call) : tile->run(loops_, call);
        }
      }
    }
  }

  static void enter(char* const* pointers, int64_t accumulate, const Kernel* self) {
    const auto& kernel = *static_cast<const ProductKernel*>(self);
    walk_product(kernel.outer_, pointers[kernel.left_], pointers[kernel.right_],
                 pointers[kernel.output_], accumulate != 0,
                 [&kernel](auto... point) { kernel.run_tiles(point...); });
  }

  int left_;
  int right_;
  int output_;
  std::vector<NestLoop> outer_;
  TileLoops loops_;
  std::vector<Band> bands_;
  Pieces pieces_;
};

}  // namespace

KernelPtr compile_product(const Nest& nest, int vector_axis) {
  const auto factors = factors_of(nest);
  const auto is_plain = [&nest](const Operand& operand) {
    return operand.dtype == nest.body.dtype() && operand.is_plain();
  };
  if (!factors || !is_plain(nest.inputs[factors->first]) ||
      !is_plain(nest.inputs[factors->second]) || !is_plain(nest.output)) {
    return nullptr;
  }
  return std::make_shared<ProductKernel>(nest, *factors, vector_axis);
}

}  // namespace einjit::jit::portable
