#include <bit>
#include <cstdio>

#include "core/error.h"
#include "jit/ir/indexing.h"
#include "jit/ir/program.h"

namespace einjit::jit {
namespace {

std::string axis_name(int axis) {
  return axis < 26 ? std::string(1, static_cast<char>('a' + axis)) : concat('i', axis);
}

void append_item(std::string& list, std::string_view separator, std::string_view item) {
  if (!list.empty()) list += separator;
  list += item;
}

std::string access_text(const Program& program, const Access& access) {
  std::string indices;
  for (int dim = 0; dim < program.buffers[access.buffer].layout.shape.size(); ++dim) {
    std::string index;
    for (const Motion& motion : access.motions) {
      if (motion.dim != dim) continue;
      append_item(index, "+",
                  concat(motion.step == 1 ? "" : concat(motion.step), axis_name(motion.axis)));
    }
    for (const Lookup& lookup : access.lookups) {
      if (lookup.dim != dim) continue;
      append_item(
          index, "+",
          concat(lookup.step == 1 ? "" : concat(lookup.step), access_text(program, lookup.table)));
    }
    const Size start = access.start.empty() ? Size(0) : access.start[dim];
    if (start != Size(0) || index.empty()) append_item(index, "+", concat(start));
    append_item(indices, ",", index);
  }
  return concat(buffer_name(program, access.buffer), '[', indices, ']');
}

std::string constant_text(const ExprNode& node) {
  const auto [real, imaginary] = std::bit_cast<std::array<double, 2>>(
      converted(node.bits.data(), node.dtype, DType::kComplex128));
  std::array<char, 64> text = {};
  if (is_complex(node.dtype)) {
    std::snprintf(text.data(), text.size(), "(%g%+gj)", real, imaginary);
  } else {
    std::snprintf(text.data(), text.size(), "%g", real);
  }
  return text.data();
}

// Loads and constants stand in place; other nodes are numbered, so that shared ones print once.
std::string formula_text(const Program& program, const Formula& formula) {
  std::vector<std::string> names;
  std::string steps;
  for (const ExprNode& node : formula.expr.nodes) {
    if (node.kind == ExprNode::Kind::kConstant) {
      names.push_back(constant_text(node));
    } else if (node.kind == ExprNode::Kind::kLoad) {
      const bool is_folded = node.args[0] == formula.inputs.size();
      names.push_back(is_folded ? "folded" : access_text(program, formula.inputs[node.args[0]]));
    } else {
      std::string arguments;
      for (int i = 0; i < node.arity(); ++i) append_item(arguments, ", ", names[node.args[i]]);
      const bool is_cast = node.kind == ExprNode::Kind::kCast;
      const bool is_last = &node == &formula.expr.nodes.back();
      names.push_back(concat('%', names.size()));
      append_item(steps, "; ",
                  concat(is_last ? "" : names.back() + " = ",
                         is_cast ? name_of(node.dtype) : name_of(node.mode), '(', arguments, ')'));
    }
  }
  return steps.empty() ? names.back() : concat('{', steps, '}');
}

std::string statement_text(const Program& program, const Statement& statement) {
  constexpr std::array kFoldNames = {"sum", "product", "max", "min"};

  std::string folded;
  std::string sizes(name_of(statement.dtype()));
  for (int axis = 0; axis < statement.extents.size(); ++axis) {
    if (!moves(statement.output, axis)) append_item(folded, ",", axis_name(axis));
    append_item(sizes, " ", concat(axis_name(axis), '=', statement.extents[axis]));
  }
  std::string value;
  for (const Formula& factor : statement.factors) {
    append_item(value, " * ", formula_text(program, factor));
  }
  if (statement.line) {
    const Line& line = *statement.line;
    value = concat(routine_name(statement), line.reverse ? " reversed(" : "(",
                   access_text(program, line.elements), " to ", access_text(program, line.results),
                   ") ", value);
  } else if (!folded.empty()) {
    value = concat(kFoldNames[static_cast<int>(statement.fold)], '(', folded, ") ", value);
  }
  if (statement.epilogue) value += " then " + formula_text(program, *statement.epilogue);
  const char* fold = statement.accumulates ? kFoldNames[static_cast<int>(statement.fold)] : "";
  return concat(access_text(program, statement.output), ' ', fold, "= ", value, "  # ", sizes);
}

std::string loop_text(const Loop& loop) {
  std::string axes;
  for (const Loop::Axis& sliced : loop.axes) {
    std::string names;
    for (int axis : sliced.statement_axis)
      append_item(names, ",", axis < 0 ? "-" : axis_name(axis));
    append_item(axes, "; ", concat(names, " by ", sliced.slice, " of ", sliced.extent));
  }
  return concat("for ", axes, " on ", loop.threads, " threads",
                loop.span ? concat(", within a span of ", loop.span->extent) : "");
}

std::string call_text(const Program& program, const Call& call) {
  std::string inputs;
  for (const Access& input : call.inputs)
    append_item(inputs, ", ", buffer_name(program, input.buffer));
  return concat(buffer_name(program, call.output.buffer), " = ", to_string(*call.op), " of ",
                inputs);
}

// `enclosing` is null for the whole program.
std::string program_text(const Program& program, const Program* enclosing) {
  const char* indent = enclosing != nullptr ? "    " : "";
  std::string text;
  for (int i = 0; i < program.buffers.size(); ++i) {
    const Buffer& buffer = program.buffers[i];
    const Layout& layout = buffer.layout;
    text += concat(indent, buffer_name(program, i), ": ");
    if (buffer.role == Buffer::Role::kAlias) {
      text += concat("from ", access_text(*enclosing, buffer.origin), '\n');
      continue;
    }
    std::string strides;
    for (int64_t stride : layout.strides) append_item(strides, ", ", concat(stride));
    text += concat(name_of(layout.dtype), format_shape(layout.shape),
                   strides.empty() ? "\n" : concat(" strides (", strides, ")\n"));
  }
  for (int i = 0; i < program.steps.size(); ++i) {
    const Step& step = program.steps[i];
    text += concat(indent, i, ": ");
    if (const auto* loop = std::get_if<Loop>(&step)) {
      text += concat(loop_text(*loop), '\n', program_text(loop->bodies.front(), &program));
    } else if (const auto* call = std::get_if<Call>(&step)) {
      text += call_text(program, *call) + '\n';
    } else if (const auto* check = std::get_if<Check>(&step)) {
      text += concat(buffer_name(program, check->table.buffer), " = ",
                     access_text(program, check->indices), " below ", check->extent, '\n');
    } else {
      text += statement_text(program, program.statement(i)) + '\n';
    }
  }
  return text;
}

}  // namespace

std::string routine_name(const Statement& statement) {
  constexpr std::array kScanNames = {"cumsum", "cumprod", "cummax", "cummin"};
  const Line& line = statement.line.value();
  if (line.sorts()) return line.gives_positions() ? "argsort" : "sort";
  if (line.gives_positions()) return statement.fold == Fold::kMax ? "argmax" : "argmin";
  return kScanNames.at(static_cast<size_t>(statement.fold));
}

std::string buffer_name(const Program& program, int buffer) {
  constexpr std::array kPrefixes = {"in", "out", "t", "const", "alias"};
  const Buffer& named = program.buffers[buffer];
  const bool is_numbered =
      named.role == Buffer::Role::kInput || named.role == Buffer::Role::kOutput;
  return concat(named.is_index ? "index" : kPrefixes[static_cast<int>(named.role)],
                is_numbered ? named.index : buffer);
}

std::string to_string(const Program& program) { return program_text(program, nullptr); }

}  // namespace einjit::jit
