#pragma once

#include "jit/tuning/record.h"

// One file per problem under EINJIT_CACHE_DIR. A damaged file or a folder that cannot be written
// is no error: each gives one warning per process.
namespace einjit::jit {

std::optional<TuningRecord> load_record(uint64_t problem);

// Other processes see the whole record or none of it, and the last writer wins.
void save_record(const TuningRecord& record);

}  // namespace einjit::jit
