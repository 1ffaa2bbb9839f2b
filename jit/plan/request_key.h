#pragma once

#include <string>

#include "jit/plan/request.h"

namespace einjit::jit {

// Appends bytes that are equal just for equal requests, in any process.
void append_request(std::string& key, const PlanRequest& request);

}  // namespace einjit::jit
