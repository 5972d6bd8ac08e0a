// Our own exponential and the activations built on it, since libm's differ from machine to machine.
// The polynomials are minimax fits; each function is within about 2e-7 of the true one.
#pragma once

#include "kernels/reduce.h"

namespace toyfast {
namespace {

constexpr float kLog2E = 1.44269504f;

// The coefficients run from the highest power down.
template <int kCount>
TOYFAST_INLINE Vec polynomial(Vec x, const float (&coefficients)[kCount]) {
  Vec result = splat(coefficients[0]);
  TOYFAST_UNROLL
  for (int i = 1; i < kCount; ++i) result = fma(result, x, splat(coefficients[i]));
  return result;
}

// 2^x for x up to 127. It is exactly 1 at 0, and exactly 0 from -127 down.
TOYFAST_INLINE Vec exp2(Vec x) {
  static constexpr float kFraction[] = {1.326474228e-3f, 9.671517981e-3f, 5.550733757e-2f,
                                        2.402224200e-1f, 6.931469776e-1f, 1.0f};
  // Adding this rounds to a whole number, and leaves that number's biased exponent in the low bits.
  constexpr float kRounder = 0x1.8p23f + 127;
  x = larger(splat(-127), x);
  const Vec rounded = x + kRounder;
  return polynomial(x - (rounded - kRounder), kFraction) * (Vec)((Bits)rounded << 23);
}

// numerator / (1 + 2^exponent)
TOYFAST_INLINE Vec logistic(Vec numerator, Vec exponent) {
  return numerator / (1.0f + exp2(smaller(splat(126), exponent)));
}

TOYFAST_INLINE Vec gelu(Vec x) {
  // log2 of the normal distribution's upper tail, on [0, 6].
  static constexpr float kLogTail[] = {5.526975079e-6f,  -2.647834581e-5f, -5.176125895e-4f, 7.549173468e-3f,
                                       -5.281856640e-2f, -4.591099753e-1f, -1.151114858f,    -1.0f};
  const Vec distance = smaller(splat(6), (Vec)((Bits)x & 0x7fffffff));
  return fma(-distance, exp2(polynomial(distance, kLogTail)), larger(Vec{}, x));
}

template <Activation kKind>
TOYFAST_INLINE Vec activate(Vec x) {
  // The tanh form of GELU is x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 x^3)).
  constexpr float kLinear = -2 * 0.7978845608028654 * 1.4426950408889634, kCubic = kLinear * 0.044715;
  switch (kKind) {
    case Activation::kRelu:
      return larger(Vec{}, x);
    case Activation::kGelu:
      return gelu(x);
    case Activation::kGeluTanh:
      return logistic(x, x * fma(x * x, splat(kCubic), splat(kLinear)));
    case Activation::kSilu:
      return logistic(x, x * -kLog2E);
    case Activation::kTanh:
      return 1.0f - logistic(splat(2), x * (2 * kLog2E));
    default:
      return x;
  }
}

}  // namespace
}  // namespace toyfast
