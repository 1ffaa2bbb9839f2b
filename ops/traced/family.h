#pragma once

#include "ops/traced/external.h"
#include "ops/traced/repeat.h"
#include "ops/traced/unpack.h"

// What only a traced function's graph holds. They are not public, and have no derivatives.
#define EINJIT_FOR_EACH_TRACED_OP(APPLY) APPLY(External) APPLY(Unpack) APPLY(Repeat)
