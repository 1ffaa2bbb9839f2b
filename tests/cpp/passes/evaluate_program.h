#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "jit/ir/program.h"

namespace einjit::jit::testing {

// The meaning of a Program, computed in the plainest way. Memory that has not been written holds
// NaN, and so does a slicing's own temporary at the start of each slice.
class ProgramEvaluator {
 public:
  // Inputs are copied, so the strides and byte order that the program states play no part.
  ProgramEvaluator(const Program& program, std::span<const View> inputs) : program_(program) {
    for (const Buffer& buffer : program.buffers) {
      if (buffer.role == Buffer::Role::kInput) {
        memory_.push_back(Tensor::copy_of(inputs[buffer.index], buffer.layout.dtype));
      } else if (buffer.role == Buffer::Role::kConstant) {
        memory_.push_back(buffer.constant);
      } else {
        memory_.push_back(Tensor::zeros(buffer.layout.dtype, buffer.layout.shape));
        poison(memory_.back());
      }
    }
  }

  std::vector<Tensor> run() {
    auto slicing = program_.slicings.begin();
    for (int next = 0; next < program_.statements.size();) {
      if (slicing != program_.slicings.end() && slicing->first == next) {
        run_slices(*slicing);
        next = (slicing++)->last;
      } else {
        const Statement& statement = program_.statements[next++];
        run_statement(statement, whole(statement));
      }
    }
    std::vector<Tensor> outputs;
    for (size_t i = 0; i < memory_.size(); ++i) {
      if (program_.buffers[i].role == Buffer::Role::kOutput) outputs.push_back(memory_[i]);
    }
    return outputs;
  }

 private:
  // A part of a statement's loops. Its points are visited with the axes in `order`.
  struct Box {
    Dims begin;
    Dims count;
    std::vector<int> order;

    int64_t size() const {
      int64_t points = 1;
      for (int axis : order) points *= count[axis];
      return points;
    }
  };

  static void poison(const Tensor& tensor) {
    if (tensor.size() == 0) return;
    const int byte = tensor.dtype == DType::kBool ? 1 : 0xFF;
    std::memset(tensor.data.get(), byte, tensor.size() * item_size(tensor.dtype));
  }

  static char* at(const Tensor& tensor, int64_t element) {
    return tensor.data.get() + element * item_size(tensor.dtype);
  }

  static Box whole(const Statement& statement) {
    return {Dims(statement.extents.size(), 0), statement.extents, {}};
  }

  Dims offsets(const Access& access, const Box& box) const {
    const Dims strides = dense_strides(memory_[access.buffer].shape, 1);
    Dims steps(box.count.size(), 0);
    int64_t first = 0;
    for (size_t dim = 0; dim < access.start.size(); ++dim)
      first += access.start[dim] * strides[dim];
    for (const IndexTerm& term : access.terms) {
      steps[term.axis] += term.step * strides[term.dim];
      first += term.step * strides[term.dim] * box.begin[term.axis];
    }
    Dims result = {first};
    for (int axis : box.order) {
      Dims finer;
      for (int64_t offset : result) {
        for (int64_t i = 0; i < box.count[axis]; ++i) finer.push_back(offset + i * steps[axis]);
      }
      result = std::move(finer);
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

  void run_statement(const Statement& statement, Box box) {
    Box kept = box;
    for (int axis = 0; axis < statement.extents.size(); ++axis) {
      const bool written = std::ranges::count(statement.output.terms, axis, &IndexTerm::axis) > 0;
      (written ? kept : box).order.push_back(axis);
    }
    box.order.insert(box.order.end(), kept.order.begin(), kept.order.end());

    const Tensor product = evaluate(statement.factors[0], box, {});
    for (size_t i = 1; i < statement.factors.size(); ++i) {
      combine(Pointwise::kMul, product, evaluate(statement.factors[i], box, {}).data.get());
    }
    Tensor value = {product.dtype, {kept.size()}, product.data};
    for (int64_t next = kept.size(); next < box.size(); next += kept.size()) {
      combine(pointwise_of(statement.fold), value, at(product, next));
    }
    if (statement.epilogue) value = evaluate(*statement.epilogue, kept, value);

    const Tensor& target = memory_[statement.output.buffer];
    const ConvertLoop convert = convert_loop(value.dtype, target.dtype);
    int64_t next = 0;
    for (int64_t offset : offsets(statement.output, kept)) {
      convert(at(value, next++), 0, at(target, offset), 0, 1);
    }
  }

  std::vector<int> own_temporaries(const Slicing& slicing) const {
    std::vector<bool> used_outside(memory_.size(), false);
    for (int i = 0; i < program_.statements.size(); ++i) {
      if (i >= slicing.first && i < slicing.last) continue;
      const Statement& statement = program_.statements[i];
      used_outside[statement.output.buffer] = true;
      for_each_read(statement, [&](const Access& read) { used_outside[read.buffer] = true; });
    }
    std::vector<int> own;
    for (int i = 0; i < memory_.size(); ++i) {
      if (program_.buffers[i].role == Buffer::Role::kTemporary && !used_outside[i])
        own.push_back(i);
    }
    return own;
  }

  void run_slices(const Slicing& slicing) {
    const std::vector<int> own = own_temporaries(slicing);
    Dims begin(slicing.axes.size(), 0);
    for (bool more = true; more;) {
      for (int buffer : own) poison(memory_[buffer]);
      for (int i = slicing.first; i < slicing.last; ++i) {
        Box box = whole(program_.statements[i]);
        for (size_t a = 0; a < begin.size(); ++a) {
          const Slicing::Axis& sliced = slicing.axes[a];
          const int axis = sliced.statement_axis[i - slicing.first];
          if (axis < 0) continue;
          box.begin[axis] = begin[a];
          box.count[axis] = std::min(sliced.step, sliced.extent - begin[a]);
        }
        run_statement(program_.statements[i], box);
      }
      more = false;
      for (size_t a = begin.size(); a-- > 0 && !more;) {
        begin[a] += slicing.axes[a].step;
        more = begin[a] < slicing.axes[a].extent;
        if (!more) begin[a] = 0;
      }
    }
  }

  const Program& program_;
  std::vector<Tensor> memory_;
};

// The program's outputs, in their buffers' dtypes.
inline std::vector<Tensor> evaluate_program(const Program& program, std::span<const View> inputs) {
  return ProgramEvaluator(program, inputs).run();
}

}  // namespace einjit::jit::testing
