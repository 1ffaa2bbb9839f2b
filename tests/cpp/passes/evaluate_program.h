#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "core/error.h"
#include "jit/ir/indexing.h"
#include "jit/ir/program.h"
#include "ops/order/family.h"

namespace einjit::jit::testing {

// The meaning of a Program, computed in the plainest way. Memory that has not been written holds
// NaN, and so does a loop's own temporary at the start of each slice.
class ProgramEvaluator {
 public:
  // Inputs are copied, so the strides and byte order that the program states play no part.
  ProgramEvaluator(const Program& program, std::span<const View> inputs) : program_(program) {
    for (const Buffer& buffer : program.buffers) {
      if (buffer.role == Buffer::Role::kInput) {
        memory_.push_back(Tensor::copy_of(inputs[buffer.index], buffer.layout.dtype));
      } else if (buffer.is_index) {
        Dims indices(buffer.layout.shape[0]);
        std::iota(indices.begin(), indices.end(), 0);
        memory_.push_back(Tensor::vector_of(indices).as(buffer.layout.dtype));
      } else {
        memory_.push_back(buffer.role == Buffer::Role::kConstant ? buffer.constant
                                                                 : poisoned(buffer));
      }
    }
    firsts_.resize(memory_.size());
  }

  std::vector<Tensor> run() {
    for (const Step& step : program_.steps) {
      if (const auto* statement = std::get_if<Statement>(&step))
        run_statement(*statement, statement->extents);
      if (const auto* loop = std::get_if<Loop>(&step)) run_loop(*loop, {});
      if (const auto* call = std::get_if<Call>(&step)) run_call(*call);
      if (const auto* check = std::get_if<Check>(&step)) run_check(*check);
    }
    std::vector<Tensor> outputs;
    for (size_t i = 0; i < memory_.size(); ++i) {
      if (program_.buffers[i].role == Buffer::Role::kOutput) outputs.push_back(memory_[i]);
    }
    return outputs;
  }

 private:
  // A statement's loops. Its points are visited with the axes in `order`.
  struct Box {
    Dims count;
    std::vector<int> order;

    int64_t size() const {
      int64_t points = 1;
      for (int axis : order) points *= count[axis];
      return points;
    }
  };

  // The body of a loop, on the slice that starts at `begin`.
  ProgramEvaluator(const Program& body, const ProgramEvaluator& outer, const Dims& begin)
      : program_(body) {
    for (const Buffer& buffer : body.buffers) {
      const bool is_alias = buffer.role == Buffer::Role::kAlias;
      memory_.push_back(is_alias ? outer.memory_[buffer.origin.buffer] : poisoned(buffer));
      const Dims strides = dense_strides(buffer.layout.shape, 1);
      int64_t& first = firsts_.emplace_back(0);
      for (const Motion& motion : buffer.origin.motions)
        first += is_alias ? begin[motion.axis] * motion.step * strides[motion.dim] : Size(0);
    }
  }

  static Tensor poisoned(const Buffer& buffer) {
    Tensor tensor = Tensor::zeros(buffer.layout.dtype, buffer.layout.shape);
    const int byte = tensor.dtype == DType::kBool ? 1 : 0xFF;
    if (tensor.size() > 0)
      std::memset(tensor.data.get(), byte, tensor.size() * item_size(tensor.dtype));
    return tensor;
  }

  static char* at(const Tensor& tensor, int64_t element) {
    return tensor.data.get() + element * item_size(tensor.dtype);
  }

  Dims offsets(const Access& access, const Box& box) const {
    const Dims strides = dense_strides(memory_[access.buffer].shape, 1);
    Dims steps(box.count.size(), 0);
    int64_t first = firsts_[access.buffer];
    for (size_t dim = 0; dim < access.start.size(); ++dim)
      first += access.start[dim] * strides[dim];
    for (const Motion& motion : access.motions)
      steps[motion.axis] += motion.step * strides[motion.dim];
    Dims result = {first};
    for (int axis : box.order) {
      Dims finer;
      for (int64_t offset : result) {
        for (int64_t i = 0; i < box.count[axis]; ++i) finer.push_back(offset + i * steps[axis]);
      }
      result = std::move(finer);
    }
    for (const Lookup& lookup : access.lookups) {
      const Tensor indices = Tensor::zeros(DType::kInt64, {box.size()});
      load(lookup.table, box, indices);
      for (size_t i = 0; i < result.size(); ++i)
        result[i] += indices.elements<int64_t>()[i] * lookup.step * strides[lookup.dim];
    }
    return result;
  }

  void load(const Access& access, const Box& box, const Tensor& into) const {
    const Tensor& source = memory_[access.buffer];
    const ConvertLoop convert = convert_loop(source.dtype, into.dtype);
    int64_t next = 0;
    for (int64_t offset : offsets(access, box))
      convert(at(source, offset), 0, at(into, next++), 0, 1);
  }

  Tensor evaluate(const Formula& formula, const Box& box, const Tensor& folded) const {
    const int64_t count = box.size();
    std::vector<Tensor> values;
    for (const ExprNode& node : formula.expr.nodes) {
      const Tensor value = Tensor::zeros(node.dtype, {count});
      if (node.kind == ExprNode::Kind::kConstant) {
        for (int64_t i = 0; i < count; ++i) {
          std::memcpy(at(value, i), node.bits.data(), item_size(node.dtype));
        }
      } else if (node.kind == ExprNode::Kind::kCast) {
        copy_view(values[node.args[0]].view(), value.view());
      } else if (node.kind == ExprNode::Kind::kApply) {
        std::array<const void*, 4> arguments = {};
        for (int i = 0; i < node.arity(); ++i) arguments[i] = values[node.args[i]].data.get();
        const DType argument = values[node.args[node.arity() - 1]].dtype;
        pointwise_loop(node.mode, argument)(arguments.data(), value.data.get(), count);
      } else if (node.args[0] == formula.inputs.size()) {
        copy_view(folded.view(), value.view());
      } else {
        load(formula.inputs[node.args[0]], box, value);
      }
      values.push_back(value);
    }
    return values.back();
  }

  static void combine(Pointwise mode, const Tensor& into, const char* other) {
    const std::array<const void*, 2> arguments = {into.data.get(), other};
    pointwise_loop(mode, into.dtype)(arguments.data(), into.data.get(), into.size());
  }

  Tensor folded(const Statement& statement, const Box& box, const Box& kept) const {
    const Tensor product = evaluate(statement.factors[0], box, {});
    for (size_t i = 1; i < statement.factors.size(); ++i) {
      combine(Pointwise::kMul, product, evaluate(statement.factors[i], box, {}).data.get());
    }
    Tensor value = {product.dtype, {kept.size()}, product.data};
    for (int64_t next = kept.size(); next < box.size(); next += kept.size()) {
      combine(pointwise_of(statement.fold), value, at(product, next));
    }
    return value;
  }

  static OpPtr op_of(const Line& line, Fold fold) {
    const auto order = static_cast<ops::SortOrder>(line.reverse);
    if (line.sorts())
      return line.gives_positions() ? ops::make(ops::Argsort{order}) : ops::make(ops::Sort{order});
    if (line.gives_positions())
      return fold == Fold::kMax ? ops::make(ops::Argmax{}) : ops::make(ops::Argmin{});
    return ops::make(ops::Cumsum{-1, false, line.reverse, static_cast<ops::CumsumMode>(fold)});
  }

  // Runs the reference of the line's op on a matrix with a row for each line.
  Tensor line_results(const Statement& statement, const Box& kept) const {
    const Line& line = *statement.line;
    Box rows = {kept.count};
    for (const int axis : kept.order) {
      if (!moves(line.results, axis)) rows.order.push_back(axis);
    }
    Box box = rows;
    std::vector<Motion> along = line.elements.motions;
    std::ranges::sort(along, std::greater{}, &Motion::step);
    for (const Motion& motion : along) box.order.push_back(motion.axis);
    const Tensor elements = evaluate(statement.factors[0], box, {});
    const Tensor matrix = ops::reshaped(elements, {rows.size(), box.size() / rows.size()});
    const OpPtr op = op_of(line, statement.fold);
    const ValueInfo taken = {matrix.dtype, matrix.shape};
    const Tensor results = op->evaluate(std::array{matrix}, op->infer(std::array{&taken}));

    Access place = line.results;
    int64_t step = results.shape[1];
    for (auto axis = rows.order.rbegin(); axis != rows.order.rend(); ++axis)
      place.motions.push_back({*axis, 0, std::exchange(step, step * rows.count[*axis])});
    const Tensor value = Tensor::zeros(results.dtype, {kept.size()});
    int64_t next = 0;
    for (const int64_t offset : offsets(place, kept))
      std::memcpy(at(value, next++), at(results, offset), item_size(value.dtype));
    return value;
  }

  void run_statement(const Statement& statement, const Dims& extents) {
    Box box = {extents};
    Box kept = box;
    for (int axis = 0; axis < statement.extents.size(); ++axis) {
      (moves(statement.output, axis) ? kept : box).order.push_back(axis);
    }
    box.order.insert(box.order.end(), kept.order.begin(), kept.order.end());

    Tensor value = statement.line ? line_results(statement, kept) : folded(statement, box, kept);
    if (statement.epilogue) value = evaluate(*statement.epilogue, kept, value);

    const Tensor& target = memory_[statement.output.buffer];
    const ConvertLoop convert = convert_loop(value.dtype, target.dtype);
    int64_t next = 0;
    for (int64_t offset : offsets(statement.output, kept)) {
      const std::array<const void*, 2> both = {at(target, offset), at(value, next)};
      if (statement.accumulates)
        pointwise_loop(pointwise_of(statement.fold), value.dtype)(both.data(), at(value, next), 1);
      convert(at(value, next++), 0, at(target, offset), 0, 1);
    }
  }

  void run_loop(const Loop& loop, Dims begin) {
    if (begin.size() < loop.axes.size()) {
      const Loop::Axis& axis = loop.axes[begin.size()];
      for (begin.push_back(0); begin.back() < axis.extent; begin.back() += axis.slice)
        run_loop(loop, begin);
      return;
    }
    const Program& body = loop.bodies.front();
    ProgramEvaluator inner(body, *this, begin);
    for (size_t i = 0; i < body.steps.size(); ++i) {
      Dims extents = body.statement(i).extents;
      for (size_t a = 0; a < begin.size(); ++a) {
        const Loop::Axis& axis = loop.axes[a];
        if (axis.statement_axis[i] >= 0)
          extents[axis.statement_axis[i]] = std::min(axis.slice, axis.extent - begin[a]);
      }
      inner.run_statement(body.statement(i), extents);
    }
  }

  void run_check(const Check& check) {
    Box box = {check.extents, std::vector<int>(check.extents.size())};
    std::iota(box.order.begin(), box.order.end(), 0);
    const Tensor indices = Tensor::zeros(DType::kInt64, check.extents);
    load(check.indices, box, indices);
    for (int64_t& index : std::span(indices.elements<int64_t>(), indices.size())) {
      index += index < 0 && check.wraps ? check.extent : Size(0);
      if (index < 0 || index >= check.extent) throw IndexError("an index is out of range");
    }
    copy_view(indices.view(), memory_[check.table.buffer].view());
  }

  void run_call(const Call& call) {
    std::vector<Tensor> inputs;
    for (const Access& input : call.inputs) inputs.push_back(memory_[input.buffer]);
    const Tensor& output = memory_[call.output.buffer];
    copy_view(call.op->evaluate(inputs, {output.dtype, output.shape}).view(), output.view());
  }

  const Program& program_;
  std::vector<Tensor> memory_;
  Dims firsts_;  // The element at which each buffer starts.
};

// The program's outputs, in their buffers' dtypes.
inline std::vector<Tensor> evaluate_program(const Program& program, std::span<const View> inputs) {
  return ProgramEvaluator(program, inputs).run();
}

}  // namespace einjit::jit::testing
