#include "jit/plan/stretches.h"

#include <algorithm>

#include "jit/ir/indexing.h"

namespace einjit::jit {

SpanTables::SpanTables(const Loop& loop, const std::vector<Buffer>& buffers)
    : extent(loop.span.value().extent), lengths(loop.span->lengths) {
  const auto table_of = [&](const Access& access) {
    Table table = {access.buffer};
    for (int axis = 0; axis < std::ssize(loop.axes); ++axis)
      table.strides.push_back(stride_along(access, buffers[access.buffer], axis));
    return table;
  };
  for (const Access& access : loop.span->from_start) from_start.push_back(table_of(access));
  for (const Access& access : loop.span->from_end) from_end.push_back(table_of(access));
}

Stretches::Stretches(const SpanTables& span, const std::vector<Loop::Axis>& axes,
                     const SizeValues& values)
    : extent_(values(span.extent)),
      lengths_(span.lengths.begin(), std::ranges::lower_bound(span.lengths, extent_)) {
  for (const Loop::Axis& axis : axes) {
    extents_.push_back(values(axis.extent));
    slices_.push_back(values(axis.slice));
  }
  for (const auto& [buffer, strides] : span.from_start)
    from_start_.push_back({buffer, values(strides)});
  for (const auto& [buffer, strides] : span.from_end)
    from_end_.push_back({buffer, values(strides)});
}

Stretches::Stretch Stretches::needed_by(const TileLoops::Position& slice,
                                        char* const* buffers) const {
  if (lengths_.empty()) return {};
  constexpr int64_t kAlignment = 16;
  const int64_t end = largest(from_start_, slice, buffers);
  const int64_t start =
      std::min(end, extent_ - largest(from_end_, slice, buffers)) / kAlignment * kAlignment;
  const auto length = std::ranges::upper_bound(lengths_, end - start);
  if (length == lengths_.end()) return {};
  return {static_cast<size_t>(length - lengths_.begin()) + 1, std::min(start, extent_ - *length)};
}

int64_t Stretches::largest(const std::vector<Table>& tables, const TileLoops::Position& slice,
                           char* const* buffers) const {
  int32_t most = 0;
  for (const Table& table : tables)
    most = std::max(most, largest(table, slice, buffers[table.buffer], 0));
  return most;
}

int32_t Stretches::largest(const Table& table, const TileLoops::Position& slice, const char* place,
                           size_t axis) const {
  if (axis == extents_.size()) return *reinterpret_cast<const int32_t*>(place);
  const int64_t stride = table.strides[axis];
  const int64_t first = slice[axis] * slices_[axis];
  const int64_t end = std::min(extents_[axis], first + (stride == 0 ? 1 : slices_[axis]));
  int32_t most = 0;
  for (int64_t index = first; index < end; ++index)
    most = std::max(most, largest(table, slice, place + (index * stride), axis + 1));
  return most;
}

Sizes span_strides(const Loop& loop) {
  const Program& body = loop.bodies.front();
  Sizes strides(body.buffers.size(), 0);
  for (size_t member = 0; loop.span && member < body.steps.size(); ++member) {
    for_each_access(body.statement(member), [&](const Access& access) {
      strides[access.buffer] =
          stride_along({access.buffer, access.motions}, body.buffers[access.buffer],
                       loop.span->statement_axis[member]);
    });
  }
  return strides;
}

}  // namespace einjit::jit
