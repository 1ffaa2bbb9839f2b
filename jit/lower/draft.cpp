#include "jit/lower/draft.h"

#include <utility>

#include "jit/ir/formulas.h"

namespace einjit::jit {
namespace {

int before_conversion(const FormulaBuilder& builder, int root, DType stored_as) {
  int last = root;
  const auto is_cast = [&](int index) { return builder.node(index).kind == ExprNode::Kind::kCast; };
  if (is_half(stored_as) && is_cast(last) && builder.node(last).dtype == carrier_of(stored_as)) {
    last = builder.node(last).args[0];
  }
  if (!is_cast(last) || builder.node(last).dtype != stored_as) return root;
  const int source = builder.node(last).args[0];
  const DType dtype = builder.node(source).dtype;
  return is_inexact(dtype) && !is_half(dtype) ? source : root;
}

}  // namespace

Formula FormulaDraft::finish(const std::vector<Buffer>& buffers, const LoopSpace& space,
                             std::optional<DType> stored_as) {
  FormulaBuilder builder(buffers);
  std::vector<int> numbers(slot_count_, -1);
  for (auto fill = fills_.rbegin(); fill != fills_.rend(); ++fill) {
    int& number = numbers[fill->slot];
    switch (fill->source) {
      case Source::kNode:
        number = builder.add(fill->node, numbers);
        break;
      case Source::kLoad:
        space.resolve(fill->access);
        number = builder.load(fill->access, fill->node.dtype);
        break;
      case Source::kFolded:
        number = builder.folded(fill->node.dtype);
        break;
      case Source::kSame:
        number = numbers[fill->node.args[0]];
        break;
    }
  }
  const int root = numbers[kRoot];
  return builder.finish(stored_as ? before_conversion(builder, root, *stored_as) : root);
}

StatementDraft::StatementDraft(const Sizes& shape, Access target, int position)
    : space(shape),
      output(std::move(target)),
      formulas{FormulaDraft(Points(shape))},
      position(position) {}

void StatementDraft::add_fold(int formula, const std::vector<Access>& factors) {
  nestings.push_back(
      {formula, static_cast<int>(formulas.size()), static_cast<int>(factors.size())});
  for (const Access& factor : factors) formulas.emplace_back(space.points(factor));
}

std::vector<std::vector<int>> StatementDraft::written_path() const {
  std::vector<int> values(formulas.size());
  int next = 0;
  for (size_t i = kResult + 1; i < formulas.size(); ++i) {
    if (!formulas[i].is_blank()) values[i] = next++;
  }
  std::vector<std::vector<int>> path;
  for (auto nesting = nestings.rbegin(); nesting != nestings.rend(); ++nesting) {
    const auto first = values.begin() + nesting->first_factor;
    path.emplace_back(first, first + nesting->factors);
    values[nesting->formula] = next++;
  }
  return path;
}

Statement StatementDraft::finish(const std::vector<Buffer>& buffers) {
  Statement statement = {.fold = fold,
                         .output = std::move(output),
                         .accumulates = accumulates,
                         .line = line,
                         .origin = origin};
  for (size_t i = kResult + 1; i < formulas.size(); ++i) {
    if (formulas[i].is_blank()) continue;
    statement.factors.push_back(formulas[i].finish(buffers, space, std::nullopt));
  }
  if (nestings.size() > 1 && statement.factors.size() > 2) statement.written_path = written_path();
  if (!formulas[kResult].is_only_folded()) {
    const DType stored_as = buffers[statement.output.buffer].layout.dtype;
    Formula result = formulas[kResult].finish(
        buffers, space, accumulates ? std::nullopt : std::optional(stored_as));
    if (!folds()) {
      statement.factors.push_back(std::move(result));
    } else if (!result.expr.is_load()) {
      statement.epilogue = std::move(result);
    }
  }
  space.apply_to(statement);
  return statement;
}

}  // namespace einjit::jit
