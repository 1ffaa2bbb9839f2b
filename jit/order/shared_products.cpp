#include "jit/order/shared_products.h"

#include <algorithm>
#include <utility>

#include "jit/ir/indexing.h"

namespace einjit::jit {
namespace {

// A statement's computation, with its axes numbered in order of appearance.
struct Signature {
  Sizes key;
  std::vector<int> axes;  // The statement's own, in that order.

  int number(int axis) {
    if (std::ranges::count(axes, axis) == 0) axes.push_back(axis);
    return static_cast<int>(std::ranges::find(axes, axis) - axes.begin());
  }

  void add(const Formula& factor) {
    key.insert(key.end(), {std::ssize(factor.expr.nodes), std::ssize(factor.inputs)});
    for (const ExprNode& node : factor.expr.nodes) {
      key.insert(key.end(), {static_cast<int64_t>(node.kind), static_cast<int64_t>(node.dtype),
                             static_cast<int64_t>(node.mode)});
      key.insert(key.end(), node.args.begin(), node.args.end());
      for (const uint64_t word : node.bits) key.push_back(static_cast<int64_t>(word));
    }
    for (Access read : factor.inputs) {
      key.insert(key.end(), {read.buffer, std::ssize(read.motions), std::ssize(read.start)});
      key.insert(key.end(), read.start.begin(), read.start.end());
      std::ranges::sort(read.motions, {}, [](const Motion& motion) {
        return std::pair(motion.dim, motion.step.identity());
      });
      for (const Motion& motion : read.motions) {
        key.insert(key.end(), {number(motion.axis), motion.dim, motion.step});
      }
    }
  }
};

Signature signature_of(const Statement& statement) {
  const std::vector<int> kept = axes_of(statement.output);
  const size_t count = statement.factors.size();
  Signature least;
  for (size_t first = 0; first < count; ++first) {
    Signature next = {.key = {static_cast<int64_t>(count)}};
    for (size_t i = 0; i < count; ++i) next.add(statement.factors[(first + i) % count]);
    for (int axis = 0; axis < std::ssize(statement.extents); ++axis) next.number(axis);
    for (const int axis : next.axes) {
      next.key.insert(next.key.end(), {statement.extents[axis], std::ranges::count(kept, axis)});
    }
    if (first == 0 || next.key < least.key) least = std::move(next);
  }
  return least;
}

}  // namespace

SharedProducts::SharedProducts(const Program& program) : writers_(program.buffers.size()) {
  std::vector<int> reads(program.buffers.size());
  // The caller has written these already.
  for (size_t i = 0; i < writers_.size(); ++i) writers_[i] = program.buffers[i].is_updated ? 1 : 0;
  for (const Step& step : program.steps) {
    for_each_use(step, [&](const Access& access, bool writes) {
      ++(writes ? writers_ : reads)[access.buffer];
      reads_a_buffer_twice_ |= reads[access.buffer] > 1;
    });
  }
}

bool SharedProducts::is_rewritten(int buffer) const {
  return buffer < std::ssize(writers_) && writers_[buffer] > 1;
}

bool SharedProducts::may_share(const Statement& statement) const {
  if (!reads_a_buffer_twice_ || statement.epilogue || statement.line ||
      statement.fold != Fold::kSum)
    return false;
  bool is_stable = !is_rewritten(statement.output.buffer);
  // A product that sums nothing and outgrows its factors is cheaper to repeat than to store.
  bool is_worth_storing = axes_of(statement.output).size() < statement.extents.size();
  for_each_read(statement, [&](const Access& read) {
    is_stable &= !is_rewritten(read.buffer) && read.lookups.empty();
    is_worth_storing |= axes_of(read).size() == statement.extents.size();
  });
  return is_stable && is_worth_storing;
}

std::optional<Access> SharedProducts::find(const Statement& step) const {
  if (results_.empty() || !may_share(step)) return std::nullopt;
  const Signature signature = signature_of(step);
  const auto found = results_.find(signature.key);
  if (found == results_.end()) return std::nullopt;
  Access result = found->second;
  for (Motion& motion : result.motions) motion.axis = signature.axes[motion.axis];
  return result;
}

void SharedProducts::remember(const Statement& statement, const Buffer& output) {
  if (output.role != Buffer::Role::kTemporary || output.layout.dtype != statement.dtype()) return;
  if (!may_share(statement)) return;
  Signature signature = signature_of(statement);
  Access result = statement.output;
  for (Motion& motion : result.motions) motion.axis = signature.number(motion.axis);
  results_.emplace(std::move(signature.key), std::move(result));
}

}  // namespace einjit::jit
