#pragma once

// A vector of the listed lanes of `a` and `b`, which are numbered in turn. A function could not be
// inlined into code for every instruction set.
#if __has_builtin(__builtin_shufflevector)
#define EINJIT_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else  // GCC 11
#define EINJIT_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, decltype((a) != (b)){__VA_ARGS__})
#endif
