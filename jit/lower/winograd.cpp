// Winograd's F(4, 3) along one axis: four neighbouring sums of three taps take six products in
// place of twelve. Image and filter are taken as polynomials, evaluated at six nodes, multiplied
// node by node over all the channels, and interpolated.
//
// A second axis would save as much again, but with several times the rounding error. The filter is
// evaluated while it is packed, so no larger copy of it is held.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "jit/ir/indexing.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

constexpr DType kPointType = DType::kFloat32;
constexpr int kTaps = 3;
constexpr int kResults = 4;  // Of one tile.
constexpr int kNodes = kResults + kTaps - 1;
// These round less than the usual 1 and 2 do. The last node is infinity.
constexpr std::array<double, kNodes - 1> kFiniteNodes = {0, 0.75, -0.75, 1.5, -1.5};

using Row = std::array<double, kNodes>;

// The coefficients of the polynomial whose roots are the other finite nodes.
Row image_row(int node) {
  Row row = {1};
  for (int other = 0; other < kNodes - 1; ++other) {
    for (int power = kNodes - 1; power >= 0 && other != node; --power)
      row[power] = (power > 0 ? row[power - 1] : 0) - (kFiniteNodes[other] * row[power]);
  }
  return row;
}

Row powers_of(int node, int count) {
  Row row = {};
  if (node == kNodes - 1) row[count - 1] = 1;
  for (int power = 0; power < count && node < kNodes - 1; ++power)
    row[power] = std::pow(kFiniteNodes[node], power);
  return row;
}

Row filter_row(int node) {
  double divisor = 1;
  for (int other = 0; other < kNodes - 1 && node < kNodes - 1; ++other)
    divisor *= other == node ? 1 : kFiniteNodes[node] - kFiniteNodes[other];
  Row row = powers_of(node, kTaps);
  for (double& element : row) element /= divisor;
  return row;
}

Row result_row(int node) { return powers_of(node, kResults); }

// Two axes of a statement that move one dimension of its image in step.
struct ThreeTaps {
  int image = 0;  // Which factor. The other is the filter.
  int dim = 0;
  int position = 0;
  int tap = 0;
};

bool is_product_of_loads(const Program& program, const Statement& statement) {
  const auto is_plain = [&](const Formula& factor) {
    return factor.expr.is_load() && factor.inputs[0].lookups.empty() &&
           program.buffers[factor.inputs[0].buffer].layout.dtype == kPointType;
  };
  bool looks_up = !statement.output.lookups.empty();
  for_each_read(statement, [&](const Access& read) { looks_up |= !read.lookups.empty(); });
  return statement.factors.size() == 2 && statement.dtype() == kPointType && !looks_up &&
         std::ranges::all_of(statement.factors, is_plain);
}

// The last tile of an open axis overlaps the one before, so some results are written twice.
bool can_tile(const Statement& statement, int axis) {
  const Size positions = statement.extents[axis];
  bool updates = false;
  for_each_read(statement,
                [&](const Access& read) { updates |= read.buffer == statement.output.buffer; });
  return !positions.is_open() || (positions.least() >= kResults && !updates);
}

std::optional<ThreeTaps> three_taps_along(const Statement& statement, int factor, int dim) {
  const Access& image = statement.factors[factor].inputs[0];
  const Access& filter = statement.factors[1 - factor].inputs[0];
  std::vector<Motion> pair;
  for (const Motion& motion : image.motions) {
    if (motion.dim != dim) continue;
    if (std::ranges::count(image.motions, motion.axis, &Motion::axis) > 1) return std::nullopt;
    pair.push_back(motion);
  }
  if (pair.size() != 2 || pair[0].step != pair[1].step) return std::nullopt;
  if (moves(filter, pair[0].axis)) std::swap(pair[0], pair[1]);
  const ThreeTaps window = {factor, dim, pair[0].axis, pair[1].axis};
  const bool fits = statement.extents[window.tap] == Size(kTaps) && moves(filter, window.tap) &&
                    !moves(statement.output, window.tap) && !moves(filter, window.position) &&
                    moves(statement.output, window.position) &&
                    can_tile(statement, window.position);
  return fits ? std::optional(window) : std::nullopt;
}

// How far the statement reaches along each dimension of its image.
Sizes reached_shape(const Program& program, const Statement& statement, const Access& image) {
  Sizes shape = program.buffers[image.buffer].layout.shape;
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    const auto [low, high] = reach(statement.extents, image, dim);
    shape[dim] = high - low + 1;
  }
  return shape;
}

// In multiply-adds.
double cost_by_nodes(const Program& program, const Statement& statement, const ThreeTaps& window,
                     const Costs& costs) {
  const Sizes& extents = statement.extents;
  const auto positions = static_cast<double>(extents[window.position]);
  const double nodes = kNodes * std::ceil(positions / kResults);
  const Access& image = statement.factors[window.image].inputs[0];
  const double lines = volume(reached_shape(program, statement, image)) / (positions + kTaps - 1);
  const double results = volume(extents, axes_of(statement.output));
  const double filter = volume(extents, axes_of(statement.factors[1 - window.image]));
  return (volume(extents) / kTaps / positions * nodes) +
         (lines * nodes * (kNodes + (2 * costs.store_weight))) +
         (results / positions * nodes * (kResults + (2 * costs.store_weight))) +
         (filter / kTaps * kNodes * costs.store_weight);
}

std::optional<ThreeTaps> window_that_gains(const Program& program, const Statement& statement,
                                           const Costs& costs) {
  constexpr double kLargestShare = 0.9;
  if (!is_product_of_loads(program, statement)) return std::nullopt;
  std::optional<ThreeTaps> best;
  double least = kLargestShare * volume(statement.extents);
  for (int factor = 0; factor < 2; ++factor) {
    const OpenLayout& image = program.buffers[statement.factors[factor].inputs[0].buffer].layout;
    for (int dim = 0; dim < std::ssize(image.shape); ++dim) {
      const std::optional<ThreeTaps> window = three_taps_along(statement, factor, dim);
      const double cost = window ? cost_by_nodes(program, statement, *window, costs) : 2 * least;
      if (cost > least) continue;
      best = window;
      least = cost;
    }
  }
  return best;
}

class NodeRewriter {
 public:
  explicit NodeRewriter(Program& program)
      : program_(program),
        image_table_(add_table(image_row)),
        filter_table_(add_table(filter_row)),
        result_table_(add_table(result_row)) {}

  // In the new statements the position's axis counts tiles, and the last axis counts nodes.
  void rewrite(const Statement& direct, const ThreeTaps& window) {
    Statement products = {.extents = direct.extents, .origin = direct.origin};
    products.extents[window.position] = ceil_div(direct.extents[window.position], kResults);
    products.extents[window.tap] = 1;
    products.extents.push_back(kNodes);
    products.factors = {load_of(evaluate_image(direct, window), kPointType),
                        filter_at_nodes(direct, window)};
    std::vector<int> axes = axes_of(direct.output);
    const Access& filter = direct.factors[1 - window.image].inputs[0];
    std::ranges::stable_sort(axes, {}, [&](int axis) {
      const Motion& motion = *std::ranges::find(direct.output.motions, axis, &Motion::axis);
      return std::tuple(moves(filter, axis), motion.dim, -std::abs(motion.step.estimate()));
    });
    axes.insert(axes.begin(), node_axis(direct));
    Sizes shape;
    for (const int axis : axes) shape.push_back(products.extents[axis]);
    const Access sums = products.output = access_along(add_temporary(shape), axes);
    add(std::move(products));
    for (const Tiles& tiles : tiles_of(direct, window)) interpolate(direct, window, tiles, sums);
  }

 private:
  struct Tiles {
    Size first;
    Size count;
    int64_t results = 0;  // Of each.
    Size first_position;
  };

  static std::vector<Tiles> tiles_of(const Statement& direct, const ThreeTaps& window) {
    const Size positions = direct.extents[window.position];
    std::vector<Tiles> runs;
    if (positions.is_open()) {
      const Size last = ceil_div(positions, kResults) - 1;
      runs = {{0, last, kResults, 0}, {last, 1, kResults, positions - kResults}};
    } else {
      const int64_t whole = positions / kResults;
      runs = {{0, whole, kResults, 0}, {whole, 1, positions % kResults, whole * kResults}};
    }
    std::erase_if(runs, [](const Tiles& tiles) { return tiles.count * tiles.results == Size(0); });
    return runs;
  }

  static int node_axis(const Statement& direct) { return static_cast<int>(direct.extents.size()); }

  int add_buffer(Buffer buffer) {
    program_.buffers.push_back(std::move(buffer));
    return static_cast<int>(program_.buffers.size()) - 1;
  }
  int add_temporary(const Sizes& shape) {
    return add_buffer({.layout = dense_layout(kPointType, shape)});
  }
  int add_table(Row (*row_of)(int)) {
    const Tensor table = Tensor::zeros(DType::kFloat64, {kNodes, kNodes});
    for (int node = 0; node < kNodes; ++node)
      std::memcpy(table.data.get() + (node * sizeof(Row)), row_of(node).data(), sizeof(Row));
    return add_buffer({.role = Buffer::Role::kConstant,
                       .layout = dense_layout(kPointType, table.shape),
                       .constant = table.as(kPointType)});
  }

  void add(Statement statement) {
    const Sizes extents = statement.extents;
    for_each_access(statement, [&](Access& access) {
      std::erase_if(access.motions,
                    [&](const Motion& each) { return is_unit(extents[each.axis]); });
    });
    std::vector<int> axes;
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (!is_unit(extents[axis])) axes.push_back(axis);
    }
    keep_axes(statement, extents, axes);
    program_.steps.emplace_back(std::move(statement));
  }

  // Goes by the image's dimensions, so that the windows along any other share the values. Gives
  // the access that stands for the image's.
  Access evaluate_image(const Statement& direct, const ThreeTaps& window) {
    const Access& image = direct.factors[window.image].inputs[0];
    const Access& filter = direct.factors[1 - window.image].inputs[0];
    Sizes extents = reached_shape(program_, direct, image);
    const int rank = static_cast<int>(extents.size());
    const int element = rank;
    const int node = rank + 1;
    extents[window.dim] = ceil_div(direct.extents[window.position], kResults);
    extents.insert(extents.end(), {kNodes, kNodes});

    std::vector<int> dims(rank);
    std::iota(dims.begin(), dims.end(), 0);
    std::stable_partition(dims.begin(), dims.end(), [&](int dim) {  // The channels go last.
      return std::ranges::any_of(image.motions, [&](const Motion& motion) {
        return motion.dim == dim && !moves(filter, motion.axis);
      });
    });
    std::erase_if(dims, [&](int dim) { return is_unit(extents[dim]); });
    dims.insert(dims.begin(), node);
    Sizes shape;
    for (const int dim : dims) shape.push_back(extents[dim]);
    const int values = add_temporary(shape);
    const Access whole = access_along(values, dims);

    Access pixels = {.buffer = image.buffer};
    Access read = {.buffer = values, .motions = {{node_axis(direct), 0}}};
    const Size step = std::ranges::find(image.motions, window.tap, &Motion::axis)->step;
    for (int dim = 0; dim < rank; ++dim) {
      const bool is_tiled = dim == window.dim;
      const Size low = is_tiled ? start_of(image, dim) : reach(direct.extents, image, dim).first;
      add_to_start(pixels, dim, low);
      pixels.motions.push_back({dim, dim, is_tiled ? kResults * step : Size(1)});
      if (is_tiled) pixels.motions.push_back({element, dim, step});
      const auto place = static_cast<int>(std::ranges::find(dims, dim) - dims.begin());
      if (place == std::ssize(dims)) continue;
      add_to_start(read, place, start_of(image, dim) - low);
      for (const Motion& motion : image.motions) {
        if (motion.dim == dim)
          read.motions.push_back({motion.axis, place, is_tiled ? Size(1) : motion.step});
      }
    }

    for (const Tiles& tiles : tiles_of(direct, window)) {
      extents[window.dim] = tiles.count;
      extents[element] = tiles.results + kTaps - 1;
      Access from_first = identity_access(0, extents);
      add_to_start(from_first, window.dim, tiles.first);
      Access own_pixels = compose(identity_access(0, extents), pixels);
      add_to_start(own_pixels, window.dim, tiles.first_position * step);
      add({.extents = extents,
           .factors = {load_of(std::move(own_pixels), kPointType),
                       load_of(access_along(image_table_, {node, element}), kPointType)},
           .output = compose(from_first, whole),
           .origin = direct.origin});
    }
    return read;
  }

  Formula filter_at_nodes(const Statement& direct, const ThreeTaps& window) const {
    Sizes others = direct.extents;
    others[window.tap] = 1;
    Formula formula;
    Expr& expr = formula.expr;
    for (int tap = 0, sum = -1; tap < kTaps; ++tap) {
      Access at_tap = identity_access(0, others);
      add_to_start(at_tap, window.tap, tap);
      formula.inputs.push_back(compose(at_tap, direct.factors[1 - window.image].inputs[0]));
      formula.inputs.push_back({filter_table_, {{node_axis(direct), 0}}, {0, tap}});
      const int weight = expr.load(2 * tap, kPointType);
      const int factor = expr.load((2 * tap) + 1, kPointType);
      sum = expr.apply(tap == 0 ? Pointwise::kMul : Pointwise::kFma3, kPointType, weight, factor,
                       sum);
    }
    return formula;
  }

  // Here the tap's axis counts the results of a tile.
  void interpolate(const Statement& direct, const ThreeTaps& window, const Tiles& tiles,
                   const Access& sums) {
    Statement results = {.extents = direct.extents,
                         .epilogue = direct.epilogue,
                         .output = direct.output,
                         .origin = direct.origin};
    Access spread;
    for (int axis = 0; axis < node_axis(direct); ++axis) {
      if (!moves(direct.output, axis)) results.extents[axis] = 1;
      spread.motions.push_back({axis, axis, axis == window.position ? kResults : 1});
      if (axis == window.position) spread.motions.push_back({window.tap, axis});
    }
    add_to_start(spread, window.position, tiles.first_position);
    for_each_access(results, [&](Access& access) { access = compose(spread, access); });
    results.extents[window.position] = tiles.count;
    results.extents[window.tap] = tiles.results;
    results.extents.push_back(kNodes);
    Access from_first = identity_access(0, results.extents);
    add_to_start(from_first, window.position, tiles.first);
    results.factors = {
        load_of(compose(from_first, sums), kPointType),
        load_of(access_along(result_table_, {node_axis(direct), window.tap}), kPointType)};
    add(std::move(results));
  }

  Program& program_;
  int image_table_;
  int filter_table_;
  int result_table_;
};

}  // namespace

void apply_winograd(Program& program, const Costs& costs) {
  std::optional<NodeRewriter> rewriter;
  for (Step& step : std::exchange(program.steps, {})) {
    const auto* statement = std::get_if<Statement>(&step);
    const std::optional<ThreeTaps> window =
        statement != nullptr ? window_that_gains(program, *statement, costs) : std::nullopt;
    if (window && !rewriter) rewriter.emplace(program);
    window ? rewriter->rewrite(*statement, *window) : program.steps.push_back(std::move(step));
  }
}

}  // namespace einjit::jit
