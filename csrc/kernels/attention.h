// Attention along paths of the token tree, four queries at a time.
//
// A score is a dot product across kLanes lanes. The softmax's total is four sums, by position modulo four.
// The values are added in order of position. A key that a query cannot see adds an exact zero. So a query's
// result does not depend on which others share its tile, nor on how the tree is laid out.
#pragma once

#include "kernels/activations.h"

namespace toyfast {
namespace {

// A vector of scores is [kVectorKeys, kTileQueries].
constexpr int kVectorKeys = kWidth / kTileQueries;
constexpr int kLaneKeys = kLanes / kTileQueries;
// The tiles of a batch take turns on this many keys, which stay in the first-level cache meanwhile.
constexpr int kKeyBlock = 64;
constexpr int kMixVectors = kRegisters / 8;

// What is known at compile time about a tile's key heads. For short paths, working out addresses would
// otherwise take longer than the arithmetic.
enum class Spacing { kSameHead, kNeighbours, kAny };
template <Spacing kSpacing, int kHeadDim = 0>
struct Heads {
  static TOYFAST_INLINE int dim(const Attention& job) { return kHeadDim ? kHeadDim : job.head_dim; }
  static TOYFAST_INLINE ptrdiff_t offset(const AttentionTile& tile, int query) {
    if (kSpacing == Spacing::kAny) return tile.head[query];
    return ptrdiff_t(tile.head[0]) + (kSpacing == Spacing::kNeighbours ? query * kHeadDim : 0);
  }
};

struct TileState;
using Pass = void (*)(const Attention& job, const TileState& state, int begin, int end);

struct TileState {
  const AttentionTile* tile;
  const int32_t* path;
  float* scores;    // [padded_keys, kTileQueries]
  int keys;         // the most that a query sees
  int padded_keys;  // rounded up to kLaneKeys
  int common_keys;  // the fewest that a query sees
  Pass score, mix;
  float inverse_totals[kWidth];
};

template <bool kPartial>
TOYFAST_INLINE Vec load_dimensions(const float* source, int remaining) {
  return kPartial ? load_first(source, remaining) : load(source);
}

template <class Shape, bool kPartial>
TOYFAST_INLINE void add_products(const Attention& job, const AttentionTile& tile,
                                 const float* const (&keys)[kVectorKeys], int dimension,
                                 Vec (&sums)[kWidth]) {
  const int remaining = Shape::dim(job) - dimension;
  TOYFAST_UNROLL
  for (int q = 0; q < kTileQueries; ++q) {
    const Vec query = load_dimensions<kPartial>(job.queries + tile.query[q] + dimension, remaining);
    TOYFAST_UNROLL
    for (int k = 0; k < kVectorKeys; ++k) {
      const Vec key = load_dimensions<kPartial>(keys[k] + Shape::offset(tile, q) + dimension, remaining);
      sums[k * kTileQueries + q] = fma(query, key, sums[k * kTileQueries + q]);
    }
  }
}

// Writes the scores of keys [begin, end), scaled to be powers of two.
template <class Shape>
void score_keys(const Attention& job, const TileState& state, int begin, int end) {
  const AttentionTile& tile = *state.tile;
  const float scale = job.scale * kLog2E;
  for (int key = begin; key < end; key += kVectorKeys) {
    const float* keys[kVectorKeys];
    TOYFAST_UNROLL
    for (int k = 0; k < kVectorKeys; ++k) keys[k] = job.keys + state.path[key + k] * job.node_stride;
    Lanes lanes[kWidth];
    TOYFAST_UNROLL
    for (int part = 0; part < kParts; ++part) {
      Vec sums[kWidth] = {};
      int dimension = part * kWidth;
      for (; dimension + kWidth <= Shape::dim(job); dimension += kLanes) {
        add_products<Shape, false>(job, tile, keys, dimension, sums);
      }
      if (dimension < Shape::dim(job)) add_products<Shape, true>(job, tile, keys, dimension, sums);
      TOYFAST_UNROLL
      for (int i = 0; i < kWidth; ++i) lanes[i].part[part] = sums[i];
    }
    Vec folded[kWidth];
    TOYFAST_UNROLL
    for (int i = 0; i < kWidth; ++i) folded[i] = fold(lanes[i]);
    store(state.scores + key * kTileQueries, sum_each(folded) * scale);
  }
}

// Turns scores into weights, which inverse_totals will bring to a sum of one.
void softmax(TileState& state) {
  float* const scores = state.scores;
  Ints visible{};
  TOYFAST_UNROLL
  for (int q = 0; q < kTileQueries; ++q) {
    visible = lane_numbers() % kTileQueries == q ? Ints{} + state.tile->visible[q] : visible;
  }
  Vec peak = splat(-kInfinity);
  for (int key = 0; key < state.padded_keys; key += kVectorKeys) {
    Vec score = load(scores + key * kTileQueries);
    if (key + kVectorKeys > state.common_keys) {
      score = lane_numbers() / kTileQueries + key < visible ? score : splat(-kInfinity);
      store(scores + key * kTileQueries, score);
    }
    peak = larger(peak, score);
  }
  peak = spread_max<kTileQueries>(peak);

  Lanes totals{};
  for (int at = 0, end = state.padded_keys * kTileQueries; at < end; at += kLanes) {
    TOYFAST_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const Vec weight = exp2(load(scores + at + part * kWidth) - peak);
      store(scores + at + part * kWidth, weight);
      totals.part[part] += weight;
    }
  }
  store(state.inverse_totals, 1.0f / spread_sum<kTileQueries>(fold(totals)));
}

// Adds the weighted values of keys [begin, end) to the output, from `dimension` on.
template <class Shape, int kVectors = kMixVectors, bool kPartial = false>
TOYFAST_INLINE void mix_values(const Attention& job, const TileState& state, int begin, int end,
                               int dimension) {
  const AttentionTile& tile = *state.tile;
  for (; dimension + (kPartial ? 1 : kVectors * kWidth) <= Shape::dim(job); dimension += kVectors * kWidth) {
    const int remaining = Shape::dim(job) - dimension;
    Vec sums[kTileQueries][kVectors];
    TOYFAST_UNROLL
    for (int q = 0; q < kTileQueries; ++q) {
      const float* so_far = job.output + tile.query[q] + dimension;
      TOYFAST_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[q][v] = begin == 0 ? Vec{} : load_dimensions<kPartial>(so_far + v * kWidth, remaining);
      }
    }
    for (int key = begin; key < end; ++key) {
      const float* values = job.values + state.path[key] * job.node_stride + dimension;
      TOYFAST_UNROLL
      for (int q = 0; q < kTileQueries; ++q) {
        const Vec weight = splat(state.scores[key * kTileQueries + q]);
        const float* head = values + Shape::offset(tile, q);
        TOYFAST_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[q][v] = fma(weight, load_dimensions<kPartial>(head + v * kWidth, remaining), sums[q][v]);
        }
      }
    }
    TOYFAST_UNROLL
    for (int q = 0; q < kTileQueries; ++q) {
      const float factor = end == state.keys ? state.inverse_totals[q] : 1.0f;
      float* output = job.output + tile.query[q] + dimension;
      TOYFAST_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        kPartial ? store_first(output, sums[q][v] * factor, remaining)
                 : store(output + v * kWidth, sums[q][v] * factor);
      }
    }
  }
  if constexpr (!kPartial) {
    if (dimension >= Shape::dim(job)) return;
    mix_values<Shape, (kVectors + 1) / 2, kVectors == 1>(job, state, begin, end, dimension);
  }
}

template <class Shape>
void use_passes(TileState& state) {
  state.score = score_keys<Shape>;
  state.mix = [](const Attention& job, const TileState& tile, int begin, int end) {
    mix_values<Shape>(job, tile, begin, end, 0);
  };
}

template <int kHeadDim>
void choose_passes(bool same_head, bool neighbours, TileState& state) {
  if (same_head) return use_passes<Heads<Spacing::kSameHead, kHeadDim>>(state);
  if constexpr (kHeadDim > 0) {
    if (neighbours) return use_passes<Heads<Spacing::kNeighbours, kHeadDim>>(state);
  }
  use_passes<Heads<Spacing::kAny>>(state);
}

void begin_tile(const Attention& job, const AttentionTile& tile, float* scores, TileState& state) {
  state.tile = &tile;
  state.path = job.paths + tile.path;
  state.scores = scores;
  state.keys = state.common_keys = tile.visible[0];
  bool same_head = true, neighbours = true;
  for (int q = 1; q < kTileQueries; ++q) {
    state.keys = larger(state.keys, tile.visible[q]);
    state.common_keys = smaller(state.common_keys, tile.visible[q]);
    same_head &= tile.head[q] == tile.head[0];
    neighbours &= tile.head[q] == tile.head[0] + q * job.head_dim;
  }
  state.padded_keys = (state.keys + kLaneKeys - 1) / kLaneKeys * kLaneKeys;
  switch (job.head_dim) {
    case 16:
      return choose_passes<16>(same_head, neighbours, state);
    case 32:
      return choose_passes<32>(same_head, neighbours, state);
    case 64:
      return choose_passes<64>(same_head, neighbours, state);
    default:
      return choose_passes<0>(same_head, neighbours, state);
  }
}

void attend(const Attention& job, int begin, int end, float* scratch) {
  for (int first = begin; first < end; first += kBatchTiles) {
    TileState states[kBatchTiles];
    TileState* const states_end = states + smaller(kBatchTiles, end - first);
    int longest = 0;
    float* scores = scratch;
    for (TileState* state = states; state != states_end; ++state) {
      begin_tile(job, job.tiles[first + (state - states)], scores, *state);
      scores += state->padded_keys * kTileQueries;
      longest = larger(longest, state->keys);
    }
    for (int key = 0; key < longest; key += kKeyBlock) {
      for (TileState* state = states; state != states_end; ++state) {
        const int stop = smaller(key + kKeyBlock, state->padded_keys);
        state->score(job, *state, key, stop);
      }
    }
    for (TileState* state = states; state != states_end; ++state) softmax(*state);
    for (int key = 0; key < longest; key += kKeyBlock) {
      for (TileState* state = states; state != states_end; ++state) {
        const int stop = smaller(key + kKeyBlock, state->keys);
        if (key < stop) state->mix(job, *state, key, stop);
      }
    }
  }
}

}  // namespace
}  // namespace toyfast
