// Upper bounds on a matrix product, from 8-bit weights and 16-bit inputs. See model/screen.h.
//
// Only AVX2 and AVX-512 multiply such integers faster than floats, so only their builds have these kernels.
#pragma once

#include "kernels/matmul.h"

namespace toyfast {
namespace {

#if !defined(TOYFAST_AVX512) && !defined(TOYFAST_AVX2)

constexpr decltype(nullptr) encode_strip = nullptr, bound_panels = nullptr;

#else
#if defined(TOYFAST_AVX512)

TOYFAST_INLINE Ints load_codes(const uint16_t* codes) {
  return (Ints)_mm512_cvtepi8_epi16(load_as<__m256i>(codes));
}

// Each lane holds two 16-bit numbers, and both products are added to its sum.
template <bool kVnni>
TOYFAST_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) {
  if constexpr (!kVnni) return sums + (Ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
  // Spelt out, so that the compiler need not be allowed VNNI everywhere.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

#else

TOYFAST_INLINE Ints load_codes(const uint16_t* codes) {
  return (Ints)_mm256_cvtepi8_epi16(load_as<__m128i>(codes));
}

template <bool>
TOYFAST_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) {
  return sums + (Ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#endif

constexpr int kPanelOutputs = kPanelStrips * kLanes;

TOYFAST_INLINE uint16_t* codes_of(const CodedWeights& coded, int strip) {
  return coded.codes + size_t(strip / kPanelStrips) * coded.pairs * kPanelOutputs +
         strip % kPanelStrips * kLanes;
}

// Calls visit(input, weights) for kWidth outputs of one strip.
template <class Weight, class Visit>
TOYFAST_INLINE void for_inputs(const PackedWeights& packed, int strip, int lane, Visit visit) {
  for (int first = 0; first < packed.inputs; first += packed.block_inputs) {
    const Block<Weight> block({packed, strip, strip + 1}, strip, first);
    for (int i = 0; i < block.inputs; ++i) visit(first + i, load(block.weights + i * block.stride + lane));
  }
}

template <class Weight>
void encode_strip_as(const PackedWeights& packed, int strip, const CodedWeights& coded) {
  // Adding this rounds to a whole number, and leaves that number in the low bits.
  constexpr float kRounder = 0x1.8p23f;
  for (int lane = 0; lane < kLanes; lane += kWidth) {
    Vec largest = splat(kLargestCode * kSmallestScale);
    for_inputs<Weight>(packed, strip, lane,
                       [&](int, Vec weights) { largest = larger(largest, larger(weights, -weights)); });
    const Vec scales = largest / float(kLargestCode), inverses = 1.0f / scales;
    store(coded.scales + strip * kLanes + lane, scales);

    uint16_t* const codes = codes_of(coded, strip) + lane;
    Bits pair{};
    for_inputs<Weight>(packed, strip, lane, [&](int input, Vec weights) {
      const Bits code = (Bits)fma(weights, inverses, splat(kRounder)) & 0xff;
      pair = input % 2 ? pair | code << 8 : code;
      const Shorts narrowed = __builtin_convertvector(pair, Shorts);
      __builtin_memcpy(codes + input / 2 * kPanelOutputs, &narrowed, sizeof narrowed);
    });
  }
}

void encode_strip(const PackedWeights& packed, int strip, const CodedWeights& coded) {
  with_weight_type(packed.type, [&]<class Weight>(Weight) { encode_strip_as<Weight>(packed, strip, coded); });
}

constexpr int kBoundStrips = strips_beside(kTileRows);

// Bounds kBoundStrips strips for `rows` rows. Meanwhile it prefetches from `upcoming` on, `step` bytes a
// pair.
template <bool kVnni, int kRows = kTileRows>
__attribute__((noinline)) void bound_tile(const Bound& job, int first_row, int rows, int strip,
                                          const char* upcoming, int step) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return bound_tile<kVnni, kRows - 1>(job, first_row, rows, strip, upcoming, step);
  }
  constexpr int kVectors = kBoundStrips * kParts;
  const size_t pairs = job.weights.pairs;
  const uint16_t* codes = codes_of(job.weights, strip);
  const int16_t* input = job.input + first_row * 2 * pairs;
  Ints sums[kRows][kVectors] = {};
  for (const int16_t* const end = input + 2 * pairs; input != end; input += 2, codes += kPanelOutputs) {
    __builtin_prefetch(upcoming, 0, 2);
    __builtin_prefetch(upcoming + kCacheLine, 0, 2);
    upcoming += step;
    Ints column[kVectors];
    TOYFAST_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      column[v] = load_codes(codes + v * kWidth);
    }
    TOYFAST_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Ints value = Ints{} + load_as<int32_t>(input + row * 2 * pairs);
      TOYFAST_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[row][v] = add_pair_products<kVnni>(sums[row][v], value, column[v]);
    }
  }

  TOYFAST_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const RowCoding coding = job.codings[first_row + row];
    TOYFAST_UNROLL
    for (int i = 0; i < kBoundStrips; ++i) {
      Vec highest = splat(-kInfinity);
      TOYFAST_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const int output = (strip + i) * kLanes + part * kWidth;
        const Vec sum = __builtin_convertvector(sums[row][i * kParts + part], Vec);
        const Vec unscaled = fma(sum, splat(coding.scale), splat(coding.slack));
        highest = larger(highest,
                         fma(unscaled, load(job.weights.scales + output), load(job.weights.bias + output)));
      }
      job.output[(first_row + row) * job.output_stride + strip + i] = spread_max(highest)[0];
    }
  }
}

void bound_panels(const Bound& job, int begin, int end) {
  const auto tile = __builtin_cpu_supports("avx512vnni") ? bound_tile<true> : bound_tile<false>;
  const int groups = (job.rows + kTileRows - 1) / kTileRows;
  const int tiles = groups * kPanelStrips / kBoundStrips;
  const int step = (kPanelOutputs * sizeof(uint16_t) + tiles - 1) / tiles;
  for (int panel = begin; panel < end; ++panel) {
    const int next_panel = (panel + 1) * kPanelStrips;
    const char* upcoming = reinterpret_cast<const char*>(codes_of(job.weights, next_panel));
    for (int group = 0; group < groups; ++group) {
      const int first_row = job.rows * group / groups, end_row = job.rows * (group + 1) / groups;
      for (int strip = panel * kPanelStrips; strip < next_panel; strip += kBoundStrips) {
        tile(job, first_row, end_row - first_row, strip, upcoming, step);
        upcoming += job.weights.pairs * step;
      }
    }
  }
}

#endif

}  // namespace
}  // namespace toyfast
