#pragma once

#include "core/size_class.h"
#include "jit/ir/program.h"

namespace einjit::jit {

bool has_open_sizes(const Program& program);

// The program of one call, with constants for sizes. A loop's bodies are for whole slices, and the
// schedules stay those of the class, so only a report may read them.
Program with_sizes(Program program, SizeValues values);

}  // namespace einjit::jit
