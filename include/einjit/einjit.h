#pragma once

#include "einjit/einsum.h"
#include "einjit/subgraph.h"
