// Kernels that work on one row at a time: norms, rotary positions, and the sampler's passes over logits.
#pragma once

#include "kernels/activations.h"

namespace toyfast {
namespace {

// Gathers a row into kLanes sums with step(sums, values), and folds them into one vector.
template <class Step>
TOYFAST_INLINE Vec sum_row(const float* row, int size, Step step) {
  Lanes sums{};
  int at = 0;
  for (; at + kLanes <= size; at += kLanes) {
    TOYFAST_UNROLL
    for (int part = 0; part < kParts; ++part) {
      sums.part[part] = step(sums.part[part], load(row + at + part * kWidth));
    }
  }
  TOYFAST_UNROLL
  for (int part = 0; part < kParts; ++part, at += kWidth) {
    if (at >= size) continue;
    const Vec stepped = step(sums.part[part], load_first(row + at, size - at));
    sums.part[part] = lane_numbers() < size - at ? stepped : sums.part[part];
  }
  return fold(sums);
}

void normalize(const Normalize& job) {
  const int size = job.size;
  const float *const gain = job.gain, *const bias = job.bias;
  // kWidth rows at a time, so that one vector holds a statistic of each.
  for (int first = 0; first < job.rows; first += kWidth) {
    const int rows = smaller(kWidth, job.rows - first);
    const auto input = [&](int row) { return job.input + (first + row) * job.stride; };
    Vec sums[kWidth] = {};
    float means[kWidth] = {}, factors[kWidth];
    if (job.subtract_mean) {
      for (int row = 0; row < rows; ++row) sums[row] = sum_row(input(row), size, kAdd);
      store(means, sum_each(sums) / float(size));
    }
    for (int row = 0; row < rows; ++row) {
      const Vec mean = splat(means[row]);
      sums[row] = sum_row(input(row), size, [=](Vec sum, Vec x) { return fma(x - mean, x - mean, sum); });
    }
    store(factors, sum_each(sums) / float(size) + job.inner_epsilon);
    for (float& factor : factors) factor = 1.0f / (__builtin_sqrtf(factor) + job.outer_epsilon);

    for (int row = 0; row < rows; ++row) {
      const float* source = input(row);
      float* target = job.output + (first + row) * job.stride;
      const auto scaled = [mean = means[row], factor = factors[row]](Vec x) { return (x - mean) * factor; };
      int at = 0;
      for (; at + kWidth <= size; at += kWidth) {
        store(target + at, fma(scaled(load(source + at)), load(gain + at), load(bias + at)));
      }
      if (const int rest = size - at) {
        const Vec x = scaled(load_first(source + at, rest));
        store_first(target + at, fma(x, load_first(gain + at, rest), load_first(bias + at, rest)), rest);
      }
    }
  }
}

void rotate(float* heads, int count, int head_dim, const float* turn, int pairs) {
  for (int at = 0; at < pairs; at += kWidth) {
    const int rest = pairs - at;
    const Vec cos = load_first(turn + at, rest), sin = load_first(turn + pairs + at, rest);
    for (int index = 0; index < count; ++index) {
      float* head = heads + index * head_dim + at;
      const Vec first = load_first(head, rest), second = load_first(head + pairs, rest);
      store_first(head, first * cos - second * sin, rest);
      store_first(head + pairs, second * cos + first * sin, rest);
    }
  }
}

int argmax(const float* values, int count) {
  Vec peaks = splat(-kInfinity);
  Ints places{};
  const auto step = [&](Vec value, int at) {
    places = value > peaks ? lane_numbers() + at : places;
    peaks = larger(value, peaks);
  };
  int at = 0;
  for (; at + kWidth <= count; at += kWidth) step(load(values + at), at);
  step(lane_numbers() < count - at ? load_first(values + at, count - at) : splat(-kInfinity), at);
  // Places are below 2^24, so floats hold them exactly.
  const Vec negated = peaks == spread_max(peaks) ? -__builtin_convertvector(places, Vec) : splat(-kInfinity);
  return int(-spread_max(negated)[0]);
}

void exponentiate(const float* logits, int count, float peak, float scale, float* weights) {
  const auto weigh = [=](Vec logit) { return exp2((logit - peak) * (scale * kLog2E)); };
  int at = 0;
  for (; at + kWidth <= count; at += kWidth) store(weights + at, weigh(load(logits + at)));
  for (; at < count || at % kLanes; at += kWidth) {
    store(weights + at, lane_numbers() < count - at ? weigh(load_first(logits + at, count - at)) : Vec{});
  }
}

void sum_blocks(const float* values, int blocks, float* sums) {
  for (int first = 0; first < blocks; first += kWidth) {
    Vec folded[kWidth];
    TOYFAST_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      folded[i] = first + i < blocks ? fold(load_as<Lanes>(values + (first + i) * kLanes)) : Vec{};
    }
    store_first(sums + first, sum_each(folded), blocks - first);
  }
}

Tally tally_from(const float* values, int count, float least) {
  const Vec bound = splat(least);
  Ints counts{};
  const Vec sums = sum_row(values, count, [&](Vec sum, Vec value) {
    counts = value >= bound ? counts + 1 : counts;
    return value >= bound ? sum + value : sum;
  });
  return {int(spread_sum(__builtin_convertvector(counts, Vec))[0]), spread_sum(sums)[0]};
}

}  // namespace
}  // namespace toyfast
