#include <complex>
#include <cstdio>

#include "core/error.h"
#include "jit/ir/program.h"

namespace einjit::jit {
namespace {

std::string buffer_name(const Program& program, int index) {
  const Buffer& buffer = program.buffers[index];
  if (buffer.role == Buffer::Role::kInput) return concat("in", buffer.index);
  if (buffer.role == Buffer::Role::kOutput) return concat("out", buffer.index);
  return concat(buffer.role == Buffer::Role::kConstant ? "const" : "t", index);
}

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
    for (const IndexTerm& term : access.terms) {
      if (term.dim != dim) continue;
      append_item(index, "+",
                  concat(term.step == 1 ? "" : concat(term.step), axis_name(term.axis)));
    }
    const int64_t start = access.start.empty() ? 0 : access.start[dim];
    if (start != 0 || index.empty()) append_item(index, "+", concat(start));
    append_item(indices, ",", index);
  }
  return concat(buffer_name(program, access.buffer), '[', indices, ']');
}

std::string constant_text(const ExprNode& node) {
  std::complex<double> value;
  convert_loop(node.dtype, DType::kComplex128)(reinterpret_cast<const char*>(node.bits.data()), 0,
                                               reinterpret_cast<char*>(&value), 0, 1);
  std::array<char, 64> text = {};
  if (is_complex(node.dtype)) {
    std::snprintf(text.data(), text.size(), "(%g%+gj)", value.real(), value.imag());
  } else {
    std::snprintf(text.data(), text.size(), "%g", value.real());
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
  std::vector<bool> kept(statement.extents.size(), false);
  for (const IndexTerm& term : statement.output.terms) kept[term.axis] = true;
  std::string folded;
  std::string sizes(name_of(statement.dtype()));
  for (int axis = 0; axis < kept.size(); ++axis) {
    if (!kept[axis]) append_item(folded, ",", axis_name(axis));
    append_item(sizes, " ", concat(axis_name(axis), '=', statement.extents[axis]));
  }
  std::string value;
  for (const Formula& factor : statement.factors) {
    append_item(value, " * ", formula_text(program, factor));
  }
  if (!folded.empty()) {
    value = concat(kFoldNames[static_cast<int>(statement.fold)], '(', folded, ") ", value);
  }
  if (statement.epilogue) value += " then " + formula_text(program, *statement.epilogue);
  return concat(access_text(program, statement.output), " = ", value, "  # ", sizes);
}

std::string slicing_text(const Slicing& slicing) {
  std::string axes;
  for (const Slicing::Axis& sliced : slicing.axes) {
    std::string names;
    for (int axis : sliced.statement_axis)
      append_item(names, ",", axis < 0 ? "-" : axis_name(axis));
    append_item(axes, "; ", concat(names, " by ", sliced.step, " of ", sliced.extent));
  }
  return concat("statements ", slicing.first, " to ", slicing.last - 1, " run in ",
                slicing.independent ? "independent" : "successive", " slices: ", axes);
}

}  // namespace

std::string to_string(const Program& program) {
  std::string text;
  for (int i = 0; i < program.buffers.size(); ++i) {
    const Layout& layout = program.buffers[i].layout;
    text +=
        concat(buffer_name(program, i), ": ", name_of(layout.dtype), format_shape(layout.shape));
    std::string strides;
    for (int64_t stride : layout.strides) append_item(strides, ", ", concat(stride));
    text += strides.empty() ? "\n" : concat(" strides (", strides, ")\n");
  }
  for (int i = 0; i < program.statements.size(); ++i) {
    text += concat(i, ": ", statement_text(program, program.statements[i]), '\n');
  }
  for (const Slicing& slicing : program.slicings) text += slicing_text(slicing) + '\n';
  return text;
}

}  // namespace einjit::jit
