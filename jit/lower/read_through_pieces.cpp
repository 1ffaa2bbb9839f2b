#include <algorithm>
#include <iterator>
#include <optional>
#include <set>
#include <utility>

#include "jit/ir/buffer_uses.h"
#include "jit/ir/indexing.h"
#include "jit/lower/boxes.h"
#include "jit/lower/phases.h"

namespace einjit::jit {
namespace {

// A statement becomes at most so many: three along each of three axes, or five along two.
constexpr size_t kMostCells = 27;

using Cells = std::vector<Statement>;

// Then it cuts all sizes of a class alike.
bool is_near_an_end(Size place, Size extent) {
  return !place.is_open() || !(extent - place).is_open();
}

class PieceReader {
 public:
  explicit PieceReader(Program& program)
      : program_(program), uses_(program), cells_(program.steps.size()) {}

  void run() {
    for (int step = static_cast<int>(cells_.size()) - 1; step >= 0; --step) {
      if (!program_.is_statement(step)) continue;
      const int buffer = program_.statement(step).output.buffer;
      if (uses_.writers[buffer].size() > 1 && uses_.writers[buffer].back() == step)
        try_to_bypass(buffer);
    }
    auto cells = cells_.begin();
    for (Step& step : std::exchange(program_.steps, {})) {
      if (auto& own = *cells++) {
        std::ranges::move(*own, std::back_inserter(program_.steps));
      } else {
        program_.steps.push_back(std::move(step));
      }
    }
  }

 private:
  struct Part {
    int step = 0;
    Box box;
    bool is_bypassed = false;
  };

  void try_to_bypass(int buffer) {
    const std::vector<int>& readers = uses_.readers[buffer];
    const std::vector<Part> parts = parts_of(buffer);
    if (parts.empty()) return;
    std::vector<Cells> replacements;
    for (const int step : readers) {
      if (!program_.is_statement(step) || step <= parts.back().step) return;
      Cells& cells = replacements.emplace_back();
      for (const Statement& cell : cells_[step].value_or(Cells{program_.statement(step)})) {
        if (!cut(cell, buffer, parts, cells)) return;
      }
    }
    for (size_t i = 0; i < readers.size(); ++i) cells_[readers[i]] = std::move(replacements[i]);
    for (const Part& part : parts) {
      if (!part.is_bypassed) continue;
      cells_[part.step].emplace();
      std::vector<int>& others = uses_.readers[source_of(part.step).buffer];
      std::set<int> all(others.begin(), others.end());
      all.erase(part.step);
      all.insert(readers.begin(), readers.end());
      others.assign(all.begin(), all.end());
    }
  }

  const Access& source_of(int step) const { return program_.statement(step).factors[0].inputs[0]; }

  // Whether the step copies from memory that stays as it is until the buffer's last reader.
  bool can_be_bypassed(int step, int buffer) const {
    const Statement& copy = program_.statement(step);
    if (!only_moves(copy) || !copy.factors[0].expr.is_load()) return false;
    const Buffer& source = program_.buffers[source_of(step).buffer];
    return source_of(step).lookups.empty() && !source.is_index &&
           source.layout.dtype == program_.buffers[buffer].layout.dtype &&
           !uses_.is_written_between(source_of(step).buffer, step - 1,
                                     uses_.readers[buffer].back() + 1);
  }

  // Empty unless they tile the buffer, and most of it is one plain copy.
  std::vector<Part> parts_of(int buffer) const {
    const Sizes& shape = program_.buffers[buffer].layout.shape;
    if (program_.buffers[buffer].role != Buffer::Role::kTemporary ||
        uses_.readers[buffer].empty() || volume(shape) < kLeastBoxElements ||
        uses_.writers[buffer].size() > kMostCells)
      return {};
    std::vector<Part> parts;
    Size elements = 0;
    bool pays = false;
    for (const int step : uses_.writers[buffer]) {
      if (!program_.is_statement(step) || cells_[step]) return {};
      const std::optional<Box> box = written_box(program_, program_.statement(step));
      if (!box) return {};
      parts.push_back({step, *box, can_be_bypassed(step, buffer)});
      elements += element_count(box->extents);
      pays = pays ||
             (parts.back().is_bypassed && volume(box->extents) >= kLeastBoxShare * volume(shape));
    }
    return pays && elements == element_count(shape) ? parts : std::vector<Part>{};
  }

  // Along each of the reader's axes, where one of its reads passes from one part to another.
  std::optional<std::vector<Sizes>> cuts_for(const Statement& reader, int buffer,
                                             const std::vector<Part>& parts) const {
    if (folds(reader) || reader.line || reader.epilogue || !written_box(program_, reader))
      return std::nullopt;
    std::vector<Sizes> cuts(reader.extents.size(), Sizes{0});
    bool is_plain = true;
    for_each_read(reader, [&](const Access& read) {
      if (read.buffer != buffer) return;
      is_plain = is_plain && box_reached(reader.extents, read, parts[0].box.start.size());
      for (const auto& [axis, dim, step] : read.motions) {
        for (const Part& part : parts) {
          const Size place = part.box.start[dim] - start_of(read, dim);
          is_plain = is_plain && is_near_an_end(place, reader.extents[axis]);
          if (is_plain && place > 0 && place < reader.extents[axis]) cuts[axis].push_back(place);
        }
      }
    });
    if (!is_plain) return std::nullopt;
    for (size_t axis = 0; axis < cuts.size(); ++axis) {
      Sizes& own = cuts[axis];
      own.push_back(reader.extents[axis]);
      std::ranges::sort(own, [](Size a, Size b) { return a < b; });
      own.erase(std::unique(own.begin(), own.end()), own.end());
    }
    return cuts;
  }

  // Adds the reader's cells, each of which reads from the sources of the parts.
  bool cut(const Statement& reader, int buffer, const std::vector<Part>& parts,
           Cells& cells) const {
    const std::optional<std::vector<Sizes>> cuts = cuts_for(reader, buffer, parts);
    if (!cuts) return false;
    std::vector<Box> boxes(1);
    for (const Sizes& places : *cuts) {
      if (cells.size() + (boxes.size() * (places.size() - 1)) > kMostCells) return false;
      for (const Box& outer : std::exchange(boxes, {})) {
        for (size_t i = 0; i + 1 < places.size(); ++i) {
          const Size width = places[i + 1] - places[i];
          if (width.is_open() && width < 2) width.fix();
          boxes.push_back(outer);
          boxes.back().start.push_back(places[i]);
          boxes.back().extents.push_back(width);
        }
      }
    }
    for (const Box& box : boxes) {
      for_each_read(cells.emplace_back(restricted(reader, box)), [&](Access& read) {
        if (read.buffer == buffer) read = redirected(read, parts);
      });
    }
    return true;
  }

  Access redirected(const Access& read, const std::vector<Part>& parts) const {
    const auto holds_start = [&](const Part& part) {
      for (int dim = 0; dim < std::ssize(part.box.start); ++dim) {
        const Size offset = start_of(read, dim) - part.box.start[dim];
        if (offset < 0 || offset >= part.box.extents[dim]) return false;
      }
      return true;
    };
    const auto part = std::ranges::find_if(parts, holds_start);
    if (part == parts.end() || !part->is_bypassed) return read;
    Access loops;  // From the reader's axes to the copy's.
    for (const auto& [axis, dim, step] : program_.statement(part->step).output.motions) {
      add_to_start(loops, axis, start_of(read, dim) - part->box.start[dim]);
      const auto motion = std::ranges::find(read.motions, dim, &Motion::dim);
      if (motion != read.motions.end()) loops.motions.push_back({motion->axis, axis});
    }
    std::ranges::sort(loops.motions, {}, &Motion::dim);
    return compose(loops, source_of(part->step));
  }

  Program& program_;
  BufferUses uses_;
  std::vector<std::optional<Cells>> cells_;  // What stands for each step that has changed.
};

}  // namespace

void read_through_pieces(Program& program) {
  if (program.steps.size() > 2) PieceReader(program).run();
}

}  // namespace einjit::jit
