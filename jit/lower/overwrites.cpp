#include "jit/lower/overwrites.h"

#include <algorithm>
#include <utility>

#include "jit/ir/indexing.h"

namespace einjit::jit {
namespace {

// Keeps the search linear where a value is read long after it was copied.
constexpr int kMostWritesPassed = 64;

bool is_same_place(const Access& a, const Access& b) {
  return a.motions == b.motions && a.start == b.start && a.lookups == b.lookups;
}

// What the statement reads, if it only moves each element unchanged to the same index.
const Access* read_in_place(const Program& program, const Statement& statement) {
  if (statement.factors.size() != 1 || !statement.factors[0].expr.is_load() || statement.epilogue ||
      statement.accumulates || folds(statement))
    return nullptr;
  const Access& read = statement.factors[0].inputs[0];
  const DType dtype = program.buffers[statement.output.buffer].layout.dtype;
  const bool is_exact =
      dtype == program.buffers[read.buffer].layout.dtype && carrier_of(dtype) == statement.dtype();
  return is_exact && is_same_place(read, statement.output) ? &read : nullptr;
}

bool are_apart(const Program& program, const Statement& reader, const Access& read,
               const Statement& writer) {
  for (int dim = 0; dim < std::ssize(program.buffers[read.buffer].layout.shape); ++dim) {
    const auto [low, high] = reach(reader.extents, read, dim);
    const auto [first, last] = reach(writer.extents, writer.output, dim);
    if (is_surely_below(high, first) || is_surely_below(last, low)) return true;
  }
  return false;
}

bool is_disturbed(const Program& program, int step, const Access& read, bool is_outside_fold,
                  std::span<const int> writers) {
  const Statement& reader = program.statement(step);
  for (auto write = writers.rbegin(); write != writers.rend() && *write <= step; ++write) {
    if (write - writers.rbegin() == kMostWritesPassed) return true;
    const bool is_update = *write == step && is_outside_fold &&
                           is_same_place(read, reader.output) && !scatters(reader);
    if (!is_update && !are_apart(program, reader, read, program.statement(*write))) return true;
  }
  return false;
}

}  // namespace

int copied_buffer(const Program& program, const Statement& statement) {
  const Access* read = read_in_place(program, statement);
  const Sizes& shape = program.buffers[statement.output.buffer].layout.shape;
  const bool is_whole = read != nullptr && read->lookups.empty() &&
                        program.buffers[read->buffer].layout.shape == shape &&
                        Points(statement.extents) == Points(shape);
  return is_whole ? read->buffer : -1;
}

bool does_nothing(const Program& program, const Step& step) {
  const auto* statement = std::get_if<Statement>(&step);
  const Access* read = statement != nullptr ? read_in_place(program, *statement) : nullptr;
  return read != nullptr && read->buffer == statement->output.buffer;
}

std::vector<Read> disturbed_reads(Program& program, int buffer, std::span<const int> readers,
                                  std::span<const int> writers) {
  std::vector<Read> reads;
  for (const int step : readers) {
    Statement& reader = program.statement(step);
    const auto check = [&](Formula& formula, bool is_outside_fold) {
      for (Access& read : formula.inputs) {
        if (read.buffer == buffer && is_disturbed(program, step, read, is_outside_fold, writers))
          reads.push_back({&reader, &read});
      }
    };
    for (Formula& factor : reader.factors) check(factor, !folds(reader));
    if (reader.epilogue) check(*reader.epilogue, true);
  }
  return reads;
}

double elements_of(const std::vector<Read>& reads) {
  double elements = 0;
  for (const auto& [reader, read] : reads) elements += volume(reader->extents, axes_of(*read));
  return elements;
}

bool can_save_before(int step, const std::vector<Read>& reads, const BufferUses& uses) {
  const auto is_filled = [&](const Lookup& lookup) {
    return uses.first(lookup.table.buffer) < step;
  };
  return std::ranges::all_of(reads, [&](const Read& read) {
    return std::ranges::all_of(read.access->lookups, is_filled);
  });
}

std::vector<Statement> save_reads(Program& program, const std::vector<Read>& reads) {
  std::vector<Statement> saves;
  saves.reserve(reads.size());
  for (const auto& [reader, read] : reads) {
    const DType dtype = carrier_of(program.buffers[read->buffer].layout.dtype);
    const std::vector<int> axes = axes_of(*read);
    Statement saving = {.factors = {load_of(*read, dtype)}};
    saving.output = *read = access_along(static_cast<int>(program.buffers.size()), axes);
    keep_axes(saving, reader->extents, axes);
    if (!saves.empty() && saves.back().extents == saving.extents &&
        saves.back().factors[0].inputs == saving.factors[0].inputs) {
      read->buffer = saves.back().output.buffer;
      continue;
    }
    program.buffers.push_back({.layout = {.dtype = dtype, .shape = saving.extents}});
    saves.push_back(std::move(saving));
  }
  return saves;
}

}  // namespace einjit::jit
