// Sums across lanes, in one order on every instruction set:
// lane i meets lane i + 8, then i + 4, i + 2 and i + 1.
#pragma once

#include "kernels/simd.h"

namespace toyfast {
namespace {

constexpr float kInfinity = __builtin_inff();

// kLanes running sums.
struct Lanes {
  Vec part[kParts];
};

// The steps of the sum that reach across native vectors.
TOYFAST_INLINE Vec fold(Lanes lanes) {
  TOYFAST_UNROLL
  for (int half = kParts / 2; half > 0; half /= 2) {
    TOYFAST_UNROLL
    for (int i = 0; i < half; ++i) lanes.part[i] += lanes.part[i + half];
  }
  return lanes.part[0];
}

template <int kDistance>
struct Partner {
  static constexpr int source(int lane) { return lane ^ kDistance; }
};

// Each lane gets the sum of the lanes that are a multiple of kStep away from it.
template <int kStep = 1, int kDistance = kWidth / 2>
TOYFAST_INLINE Vec spread_sum(Vec value) {
  if constexpr (kDistance < kStep) {
    return value;
  } else {
    return spread_sum<kStep, kDistance / 2>(value + shuffle<Partner<kDistance>>(value, value));
  }
}

template <int kStep = 1, int kDistance = kWidth / 2>
TOYFAST_INLINE Vec spread_max(Vec value) {
  if constexpr (kDistance < kStep) {
    return value;
  } else {
    return spread_max<kStep, kDistance / 2>(larger(value, shuffle<Partner<kDistance>>(value, value)));
  }
}

template <int kDistance>
struct Staying {
  static constexpr int source(int lane) { return lane & kDistance ? kWidth + lane : lane; }
};
template <int kDistance>
struct Moving {
  static constexpr int source(int lane) { return Staying<kDistance>::source(lane) ^ kDistance; }
};

// Lane i of the result is the sum of vectors[i]: kWidth sums for little more than the price of one each.
template <int kDistance = kWidth / 2>
TOYFAST_INLINE Vec sum_each(Vec (&vectors)[kWidth]) {
  TOYFAST_UNROLL
  for (int i = 0; i < kDistance; ++i) {
    const Vec a = vectors[i], b = vectors[i + kDistance];
    vectors[i] = shuffle<Staying<kDistance>>(a, b) + shuffle<Moving<kDistance>>(a, b);
  }
  if constexpr (kDistance == 1) {
    return vectors[0];
  } else {
    return sum_each<kDistance / 2>(vectors);
  }
}

}  // namespace
}  // namespace toyfast
