#include "jit/schedule/words.h"

#include <bit>
#include <utility>

namespace einjit::jit {
namespace {

constexpr int64_t kFewestWords = 4;

// Of a load, or of what `multiply_bytes` makes of one.
std::optional<DType> narrow_type_of(const StridedFormula& factor) {
  if (factor.inputs.size() != 1 || !factor.inputs[0].is_plain()) return std::nullopt;
  const DType dtype = factor.inputs[0].dtype;
  if (dtype == DType::kBFloat16 && factor.expr.dtype() == DType::kFloat32 && factor.expr.is_load())
    return dtype;
  if (!is_byte(dtype) || factor.expr.dtype() != DType::kInt32) return std::nullopt;
  if (factor.expr.is_load()) return dtype;
  if (factor.expr != flipped_byte(dtype)) return std::nullopt;
  return dtype == DType::kInt8 ? DType::kUInt8 : DType::kInt8;
}

bool lies_in_words(const Task& task, const Source& source, int axis) {
  return task.stride(source, axis) == Size(item_size(source.dtype));
}

// The folded axis that leaves the fewest elements to be put together, or -1.
int word_axis(const Task& task, int64_t terms) {
  int best = -1;
  double least = 0;
  for_each_axis(task.folded & task.factors[0].axes & task.factors[1].axes, [&](int axis) {
    if (task.extent(axis).is_open() ||
        (task.extents[axis] % terms != 0 && task.folded != only(axis)))
      return;
    double gathered = 0;
    for (const StridedFormula& factor : task.factors) {
      if (lies_in_words(task, factor.inputs[0], axis)) continue;
      if (!is_reused(task, factor)) return;
      gathered += task.size(factor.axes);
    }
    if (best >= 0 && gathered >= least) return;
    best = axis;
    least = gathered;
  });
  return best;
}

// The source from element `first` of the axis on, in steps of `step`.
Source sampled(Task& task, Source source, int axis, int64_t first, int64_t step) {
  source.offset += task.stride(source, axis) * first;
  Sizes strides;
  for (int each = 0; each < task.rank(); ++each)
    strides.push_back(task.stride(source, each) * (each == axis ? step : 1));
  set_strides(source, strides);
  if (source.exact_strides < 0 || !task.is_open()) return source;
  source.exact_strides = static_cast<int>(task.exact_strides.size());
  task.exact_strides.push_back(std::move(strides));
  return source;
}

StridedFormula words_of(Task& task, const Source& source, DType narrow, Dot dot, int axis) {
  StridedFormula words;
  Expr& expr = words.expr;
  if (lies_in_words(task, source, axis)) {
    words.inputs.emplace_back(sampled(task, source, axis, 0, dot.terms())).dtype = dot.sum();
    expr.load(0, dot.sum());
  } else {
    for (int term = 0; term < dot.terms(); ++term) {
      words.inputs.emplace_back(sampled(task, source, axis, term, dot.terms())).dtype =
          is_byte(source.dtype) ? DType::kUInt8 : DType::kUInt16;
      const int below = expr.root();
      const int element = expr.load(term, DType::kInt32);
      if (term == 0) continue;
      const int place = expr.integer(32 * term / dot.terms(), DType::kInt32);
      expr.apply(Pointwise::kOr, DType::kInt32, below,
                 expr.apply(Pointwise::kShiftLeft, DType::kInt32, element, place));
    }
  }
  if (narrow != source.dtype) {
    const int word = expr.root();
    expr.apply(Pointwise::kXor, DType::kInt32, word, expr.integer(0x80808080, DType::kInt32));
  }
  return words;
}

// Has the epilogue add the term at `index` along the axis to the sum first.
void add_late(Task& task, int axis, int64_t index) {
  StridedFormula sum = product_of(task.factors);
  for (Source& input : sum.inputs) input = sampled(task, input, axis, index, 0);
  const int term = sum.expr.root();
  const int folded =
      static_cast<int>(sum.inputs.size() + (task.epilogue ? task.epilogue->inputs.size() : 0));
  sum.expr.apply(Pointwise::kAdd, task.dtype(), sum.expr.load(folded, task.dtype()), term);
  task.epilogue = task.epilogue ? followed_by(std::move(sum), *task.epilogue) : std::move(sum);
}

}  // namespace

std::optional<Dot> narrow_types(const Task& task) {
  if (task.dot || !task.is_sum_of_products() || task.line || task.scatters()) return std::nullopt;
  const std::optional<DType> left = narrow_type_of(task.factors[0]);
  const std::optional<DType> right = narrow_type_of(task.factors[1]);
  return left && right ? std::optional(Dot{*left, *right}) : std::nullopt;
}

bool is_reused(const Task& task, const StridedFormula& factor) {
  return task.size(task.all_axes() & ~factor.axes) >= task.costs().narrow_factor_uses;
}

std::optional<Task> in_words(const Task& task) {
  const std::optional<Dot> types = narrow_types(task);
  if (!types || !task.target->generates_code()) return std::nullopt;
  const Dot dot = *types;
  // Words come apart faster than single elements widen, but a reused factor is widened only once.
  const bool is_widened_once = is_reused(task, task.factors[0]) && is_reused(task, task.factors[1]);
  if ((!is_byte(dot.left) && !dot.is_instruction_of(*task.target) && is_widened_once) ||
      task.size(task.folded) < static_cast<double>(kFewestWords * dot.terms()))
    return std::nullopt;
  const int axis = word_axis(task, dot.terms());
  if (axis < 0) return std::nullopt;

  Task words = task;
  const int64_t count = task.extents[axis] / dot.terms();
  for (int64_t index = count * dot.terms(); index < task.extents[axis]; ++index)
    add_late(words, axis, index);
  words.factors = {words_of(words, task.factors[0].inputs[0], dot.left, dot, axis),
                   words_of(words, task.factors[1].inputs[0], dot.right, dot, axis)};
  words.extents[axis] = count;
  if (!words.exact_extents.empty()) words.exact_extents[axis] = count;
  words.dot = dot;
  simplify_axes(words);
  return words;
}

}  // namespace einjit::jit
