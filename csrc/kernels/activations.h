// Our own exponential and the activations built on it, since libm's differ from machine to machine.
// The polynomials are minimax fits; each function is within about 2e-7 of the true one.
#pragma once

#include "kernels/several.h"

namespace toyfast {
namespace {

constexpr float kLog2E = 1.44269504f;

// The coefficients run from the highest power down.
template <class V, int kCount>
TOYFAST_INLINE V polynomial(V x, const float (&coefficients)[kCount]) {
  V result = each(kMultiplyAdd, x, coefficients[0], coefficients[1]);
  TOYFAST_UNROLL
  for (int i = 2; i < kCount; ++i) result = each(kMultiplyAdd, result, x, coefficients[i]);
  return result;
}

// 2^x + offset, for x from -127, where the power is exactly 0, to 127. The power is exactly 1 at 0.
template <class V>
TOYFAST_INLINE V exp2_plus(V x, float offset) {
  static constexpr float kFraction[] = {1.326474228e-3f, 9.671517981e-3f, 5.550733757e-2f,
                                        2.402224200e-1f, 6.931469776e-1f, 1.0f};
  // Adding this rounds to a whole number, and leaves that number's biased exponent in the low bits.
  constexpr float kRounder = 0x1.8p23f + 127;
  const V rounded = each(kAdd, x, kRounder);
  const V fraction = each(kSubtract, x, each(kSubtract, rounded, kRounder));
  const V whole_power = each([](Vec bits) { return (Vec)((Bits)bits << 23); }, rounded);
  return each(kMultiplyAdd, polynomial(fraction, kFraction), whole_power, offset);
}

// 2^x for x up to 127.
template <class V>
TOYFAST_INLINE V exp2(V x) {
  return exp2_plus(each(kLarger, -127.0f, x), 0);
}

// 1 + 2^x
template <class V>
TOYFAST_INLINE V logistic_denominator(V x) {
  return exp2_plus(each(kLarger, -127.0f, each(kSmaller, 126.0f, x)), 1);
}

template <class V>
TOYFAST_INLINE V gelu(V x) {
  // log2 of the normal distribution's upper tail, on [0, 6].
  static constexpr float kLogTail[] = {5.526975079e-6f,  -2.647834581e-5f, -5.176125895e-4f, 7.549173468e-3f,
                                       -5.281856640e-2f, -4.591099753e-1f, -1.151114858f,    -1.0f};
  const V distance = each([](Vec v) { return smaller(splat(6), (Vec)((Bits)v & 0x7fffffff)); }, x);
  const V tail = exp2_plus(polynomial(distance, kLogTail), 0);
  return each([](Vec d, Vec t, Vec v) { return fma(-d, t, larger(Vec{}, v)); }, distance, tail, x);
}

template <Activation kKind, class V>
TOYFAST_INLINE V activate(V x) {
  // The tanh form of GELU is x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 x^3)).
  constexpr float kLinear = -2 * 0.7978845608028654 * 1.4426950408889634, kCubic = kLinear * 0.044715;
  switch (kKind) {
    case Activation::kRelu:
      return each(kLarger, 0.0f, x);
    case Activation::kGelu:
      return gelu(x);
    case Activation::kGeluTanh: {
      const V slope = each(kMultiplyAdd, each(kMultiply, x, x), kCubic, kLinear);
      return each(kDivide, x, logistic_denominator(each(kMultiply, x, slope)));
    }
    case Activation::kSilu:
      return each(kDivide, x, logistic_denominator(each(kMultiply, x, -kLog2E)));
    case Activation::kTanh:
      return each(kSubtract, 1.0f, each(kDivide, 2.0f, logistic_denominator(each(kMultiply, x, 2 * kLog2E))));
    default:
      return x;
  }
}

}  // namespace
}  // namespace toyfast
