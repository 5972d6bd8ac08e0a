// Native-width vectors: the only code that differs between instruction sets.
#pragma once

#include "kernels/kernels.h"

#if defined(TOYFAST_AVX512) || defined(TOYFAST_AVX2)
#include <immintrin.h>
#elif defined(TOYFAST_NEON)
#include <arm_neon.h>
#endif

#define TOYFAST_INLINE inline __attribute__((always_inline))
#define TOYFAST_UNROLL _Pragma("GCC unroll 16")

namespace toyfast {
namespace {

#if defined(TOYFAST_AVX512)
constexpr int kWidth = 16, kRegisters = 32;
#elif defined(TOYFAST_AVX2)
constexpr int kWidth = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kWidth = 4, kRegisters = 32;
#else
constexpr int kWidth = 4, kRegisters = 16;
#endif
using toyfast::larger, toyfast::smaller;  // for whole numbers; those below are for vectors

constexpr int kParts = kLanes / kWidth;  // native vectors in kLanes logical lanes

using Vec = float __attribute__((vector_size(4 * kWidth)));
using Ints = int32_t __attribute__((vector_size(4 * kWidth)));
using Bits = uint32_t __attribute__((vector_size(4 * kWidth)));
using Shorts = uint16_t __attribute__((vector_size(2 * kWidth)));
enum class Float16 : uint16_t {};
enum class Bfloat16 : uint16_t {};

template <class Vector>
TOYFAST_INLINE Vector load_as(const void* source) {
  Vector value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

TOYFAST_INLINE Vec load(const float* source) { return load_as<Vec>(source); }
TOYFAST_INLINE void store(float* target, Vec value) {
  using Unaligned __attribute__((aligned(4))) = Vec;
  *reinterpret_cast<Unaligned*>(target) = value;
}
TOYFAST_INLINE Vec splat(float value) { return value - Vec{}; }

TOYFAST_INLINE Ints lane_numbers() {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load_as<Ints>(kNumbers);
}

// load_first and store_first touch only the first `count` floats; any count is allowed.
// smaller and larger give b where either is NaN.
#if defined(TOYFAST_AVX512)

constexpr __mmask16 kEveryLane = 0xffff;
TOYFAST_INLINE __mmask16 first_lanes(int count) {
  return _mm512_cmplt_epi32_mask((__m512i)lane_numbers(), _mm512_set1_epi32(count));
}
TOYFAST_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
TOYFAST_INLINE Vec smaller(Vec a, Vec b) { return _mm512_maskz_min_ps(kEveryLane, a, b); }
TOYFAST_INLINE Vec larger(Vec a, Vec b) { return _mm512_maskz_max_ps(kEveryLane, a, b); }
TOYFAST_INLINE Vec load(const Float16* source) {
  return _mm512_maskz_cvtph_ps(kEveryLane, load_as<__m256i>(source));
}
TOYFAST_INLINE Bits extend(Shorts value) {
  return (Bits)_mm512_maskz_cvtepu16_epi32(kEveryLane, (__m256i)value);
}
TOYFAST_INLINE Vec load_first(const float* source, int count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), source);
}
TOYFAST_INLINE void store_first(float* target, Vec value, int count) {
  _mm512_mask_storeu_ps(target, first_lanes(count), value);
}

#elif defined(TOYFAST_AVX2)

TOYFAST_INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
TOYFAST_INLINE Vec smaller(Vec a, Vec b) { return _mm256_min_ps(a, b); }
TOYFAST_INLINE Vec larger(Vec a, Vec b) { return _mm256_max_ps(a, b); }
TOYFAST_INLINE Vec load(const Float16* source) { return _mm256_cvtph_ps(load_as<__m128i>(source)); }
TOYFAST_INLINE Bits extend(Shorts value) { return (Bits)_mm256_cvtepu16_epi32((__m128i)value); }
TOYFAST_INLINE Vec load_first(const float* source, int count) {
  return _mm256_maskload_ps(source, (__m256i)(lane_numbers() < count));
}
TOYFAST_INLINE void store_first(float* target, Vec value, int count) {
  if (count >= kWidth) return store(target, value);  // a masked store is slow on AMD
  _mm256_maskstore_ps(target, (__m256i)(lane_numbers() < count), value);
}

#else

TOYFAST_INLINE Vec smaller(Vec a, Vec b) { return a < b ? a : b; }
TOYFAST_INLINE Vec larger(Vec a, Vec b) { return a > b ? a : b; }
TOYFAST_INLINE Bits extend(Shorts value) { return __builtin_convertvector(value, Bits); }
TOYFAST_INLINE Vec load_first(const float* source, int count) {
  if (count >= kWidth) return load(source);
  Vec value{};
  for (int lane = 0; lane < count; ++lane) value[lane] = source[lane];
  return value;
}
TOYFAST_INLINE void store_first(float* target, Vec value, int count) {
  if (count >= kWidth) return store(target, value);
  for (int lane = 0; lane < count; ++lane) target[lane] = value[lane];
}

#if defined(TOYFAST_NEON)
TOYFAST_INLINE Vec fma(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
TOYFAST_INLINE Vec load(const Float16* source) { return vcvt_f32_f16(load_as<float16x4_t>(source)); }
#else
TOYFAST_INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
// Weights are finite, so only normal and subnormal values need a case.
TOYFAST_INLINE Vec load(const Float16* source) {
  const Bits bits = extend(load_as<Shorts>(source));
  const Bits magnitude = bits & 0x7fff;
  const Vec normal = (Vec)((magnitude << 13) + ((127 - 15) << 23));
  const Vec subnormal = __builtin_convertvector((Ints)magnitude, Vec) * 0x1p-24f;
  return (Vec)((Bits)((Ints)magnitude < 0x400 ? subnormal : normal) | ((bits & 0x8000) << 16));
}
#endif

#endif

TOYFAST_INLINE Vec load(const Bfloat16* source) { return (Vec)(extend(load_as<Shorts>(source)) << 16); }

// Lane i of the result is lane Choice::source(i) of a and b laid end to end.
template <class Choice, int... kLane>
TOYFAST_INLINE Vec shuffle(Vec a, Vec b) {
  if constexpr (sizeof...(kLane) < kWidth) {
    return shuffle<Choice, kLane..., sizeof...(kLane)>(a, b);
  } else {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Choice::source(kLane)...);
#else
    return __builtin_shuffle(a, b, Ints{Choice::source(kLane)...});
#endif
  }
}

}  // namespace
}  // namespace toyfast
