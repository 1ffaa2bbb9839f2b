#pragma once

namespace einjit {

// The hook says whether the work should stop. It is asked on the thread that made the call, at
// most every few tens of milliseconds.
void set_interrupt_hook(bool (*hook)());

// Throws Interrupted when the hook says so, or, on a worker, when the job it serves was stopped.
// It costs a few nanoseconds: call it from any long loop.
void check_interrupt();

}  // namespace einjit
