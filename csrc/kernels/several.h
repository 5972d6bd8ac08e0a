// A few vectors that take each step of a calculation together. One long chain of dependent steps leaves most
// of a CPU idle; several side by side fill it. Code that is written for Vec also works on these.
#pragma once

#include "kernels/reduce.h"

namespace toyfast {
namespace {

constexpr int kSeveral = kRegisters / 8;

struct Several {
  Vec vector[kSeveral];
};

TOYFAST_INLINE Vec member(const Several& several, int index) { return several.vector[index]; }
TOYFAST_INLINE Vec member(Vec same_for_all, int) { return same_for_all; }
TOYFAST_INLINE Vec member(float same_for_all, int) { return splat(same_for_all); }

template <class Argument>
constexpr bool kIsSeveral = false;
template <>
constexpr bool kIsSeveral<Several> = true;

// step(arguments...), on each member if any argument is a Several.
template <class Step, class... Arguments>
TOYFAST_INLINE auto each(Step step, const Arguments&... arguments) {
  if constexpr ((kIsSeveral<Arguments> || ...)) {
    Several result;
    TOYFAST_UNROLL
    for (int i = 0; i < kSeveral; ++i) result.vector[i] = step(member(arguments, i)...);
    return result;
  } else {
    return step(member(arguments, 0)...);
  }
}

template <class V>
TOYFAST_INLINE V load_all(const float* source) {
  if constexpr (kIsSeveral<V>) {
    Several values;
    TOYFAST_UNROLL
    for (int i = 0; i < kSeveral; ++i) values.vector[i] = load(source + i * kWidth);
    return values;
  } else {
    return load(source);
  }
}

template <class V>
TOYFAST_INLINE void store_all(float* target, V values) {
  TOYFAST_UNROLL
  for (int i = 0; i < int(sizeof(V) / sizeof(Vec)); ++i) store(target + i * kWidth, member(values, i));
}

// Calls step(values, offset) on `count` floats, a multiple of kWidth: several vectors at a time, then one.
template <class Step>
TOYFAST_INLINE void for_vectors(const float* source, int count, Step step) {
  int at = 0;
  for (; at + kSeveral * kWidth <= count; at += kSeveral * kWidth) step(load_all<Several>(source + at), at);
  for (; at < count; at += kWidth) step(load(source + at), at);
}

constexpr auto kAdd = [](Vec a, Vec b) { return a + b; };
constexpr auto kSubtract = [](Vec a, Vec b) { return a - b; };
constexpr auto kMultiply = [](Vec a, Vec b) { return a * b; };
constexpr auto kDivide = [](Vec a, Vec b) { return a / b; };
constexpr auto kMultiplyAdd = [](Vec a, Vec b, Vec c) { return fma(a, b, c); };
constexpr auto kSmaller = [](Vec a, Vec b) { return smaller(a, b); };
constexpr auto kLarger = [](Vec a, Vec b) { return larger(a, b); };

}  // namespace
}  // namespace toyfast
