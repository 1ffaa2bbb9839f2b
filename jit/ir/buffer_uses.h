#pragma once

#include <algorithm>
#include <vector>

#include "jit/ir/program.h"

namespace einjit::jit {

// Per buffer, the statements that write it and that read it, each once and in order.
struct BufferUses {
  explicit BufferUses(const Program& program)
      : writers(program.buffers.size()), readers(program.buffers.size()) {
    for (int index = 0; index < std::ssize(program.statements); ++index) {
      const Statement& statement = program.statements[index];
      writers[statement.output.buffer].push_back(index);
      for_each_read(statement, [&](const Access& access) {
        std::vector<int>& list = readers[access.buffer];
        if (list.empty() || list.back() != index) list.push_back(index);
      });
    }
  }

  std::vector<std::vector<int>> writers;
  std::vector<std::vector<int>> readers;
};

// The dimension that `axis` alone runs through from end to end, when it moves no other. Else -1.
inline int whole_dimension(const Access& access, const Buffer& buffer, int axis, int64_t extent) {
  int dim = -1;
  for (const IndexTerm& term : access.terms) {
    if (term.axis != axis) continue;
    if (dim >= 0 || term.step != 1 || buffer.layout.shape[term.dim] != extent) return -1;
    dim = term.dim;
  }
  return dim;
}

inline bool moves(const Access& access, int axis) {
  return std::ranges::find(access.terms, axis, &IndexTerm::axis) != access.terms.end();
}

// The bytes that one step along an axis moves the access.
inline int64_t stride_along(const Access& access, const Buffer& buffer, int axis) {
  int64_t stride = 0;
  for (const IndexTerm& term : access.terms) {
    if (term.axis == axis && !buffer.layout.strides.empty())
      stride += term.step * buffer.layout.strides[term.dim];
  }
  return stride;
}

// The bytes that a statement touches through an access.
inline double bytes_touched(const Statement& statement, const Access& access,
                            const Buffer& buffer) {
  auto bytes = static_cast<double>(item_size(buffer.layout.dtype));
  for (int axis = 0; axis < std::ssize(statement.extents); ++axis) {
    if (moves(access, axis)) bytes *= static_cast<double>(statement.extents[axis]);
  }
  return bytes;
}

}  // namespace einjit::jit
