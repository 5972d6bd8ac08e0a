// Matrix products over packed weights, for anything from one row to a few hundred.
//
// Each output is one chain of multiply-adds over a block of inputs, in order, and the blocks' sums are added
// in order. Tiling never changes that, so neither do the number of rows, the thread or the vector width.
// Rounding error grows with the square root of the block's length, at most kMaxBlockInputs.
#pragma once

#include "kernels/activations.h"

namespace toyfast {
namespace {

constexpr int kTileSums = kRegisters * 3 / 4;
constexpr int kTileRows = kTileSums / kParts < 6 ? kTileSums / kParts : 6;
constexpr int kCacheLine = 64;
// From this many rows on, widening 16-bit weights once is cheaper than doing it in every tile.
constexpr int kRowsWorthWidening = 4 * kTileRows;

// How many strips fit in registers beside `rows` rows.
constexpr int strips_beside(int rows) {
  const int fitting = kTileSums / (rows * kParts);
  return fitting >= 4 ? 4 : fitting >= 2 ? 2 : 1;
}

template <class Weight>
struct Tile {
  const float* input;
  size_t input_stride;
  const Weight* weights;  // [inputs, strips * kLanes]
  size_t weight_stride;
  int inputs;
  const float* bias;      // null after the first block
  float* const* outputs;  // each row's first output
  int column;             // the tile's first
  bool add_to_output;
  // The next block's weights are prefetched meanwhile: `step` bytes for each input.
  const char* upcoming;
  int step;
};

template <int kRows, int kStrips, int kPrefetches, class Weight>
__attribute__((noinline)) void multiply_tile(const Tile<Weight>& tile) {
  constexpr int kVectors = kStrips * kParts;
  Vec sums[kRows][kVectors];
  TOYFAST_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Vec start = tile.bias ? load(tile.bias + tile.column + v * kWidth) : Vec{};
    TOYFAST_UNROLL
    for (int row = 0; row < kRows; ++row) sums[row][v] = start;
  }

  const Weight* weights = tile.weights;
  const char* upcoming = tile.upcoming;
  const float* const end = tile.input + tile.inputs;
#pragma GCC unroll 2
  for (const float* input = tile.input; input != end; ++input) {
    TOYFAST_UNROLL
    for (int line = 0; line < kPrefetches; ++line) __builtin_prefetch(upcoming + line * kCacheLine, 0, 2);
    upcoming += tile.step;
    Vec column[kVectors];
    TOYFAST_UNROLL
    for (int v = 0; v < kVectors; ++v) column[v] = load(weights + v * kWidth);
    weights += tile.weight_stride;
    TOYFAST_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec value = splat(input[row * tile.input_stride]);
      TOYFAST_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[row][v] = fma(value, column[v], sums[row][v]);
    }
  }

  const bool add_to_output = tile.add_to_output;
  TOYFAST_UNROLL
  for (int row = 0; row < kRows; ++row) {
    float* output = tile.outputs[row] + tile.column;
    TOYFAST_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(output + v * kWidth, add_to_output ? sums[row][v] + load(output + v * kWidth) : sums[row][v]);
    }
  }
}

// Covers `strips` strips of `rows` rows with the widest tiles that fit.
template <class Weight, int kRows = kTileRows, int kStrips = strips_beside(kRows)>
TOYFAST_INLINE void multiply_rows(Tile<Weight>& tile, int rows, int strips) {
  if constexpr (kRows > 1 && kStrips == strips_beside(kRows)) {
    if (rows < kRows) return multiply_rows<Weight, kRows - 1>(tile, rows, strips);
  }
  for (; strips >= kStrips; strips -= kStrips) {
    constexpr int kLines = (kStrips * kLanes * sizeof(Weight) + kCacheLine - 1) / kCacheLine;
    tile.step > kCacheLine ? multiply_tile<kRows, kStrips, kLines>(tile)
                           : multiply_tile<kRows, kStrips, 1>(tile);
    tile.weights += kStrips * kLanes;
    tile.column += kStrips * kLanes;
    tile.upcoming += tile.inputs * tile.step;
  }
  if constexpr (kStrips > 1) multiply_rows<Weight, kRows, kStrips / 2>(tile, rows, strips);
}

// Applies the activation and the multiplier to outputs that are still in the first-level cache.
template <Activation kKind>
__attribute__((flatten)) void finish_as(const Matmul& job, float* const* outputs, int rows, int first,
                                        int columns) {
  for (int row = 0; row < rows; ++row) {
    float* output = outputs[row] + first;
    const float* multiplier = job.multiplier ? job.multiplier + (output - job.output.data) : nullptr;
    for_vectors(output, columns, [=]<class V>(V sums, int at) {
      const V values = activate<kKind>(sums);
      store_all(output + at, multiplier ? each(kMultiply, values, load_all<V>(multiplier + at)) : values);
    });
  }
}

// In the order of Activation.
constexpr decltype(&finish_as<Activation::kNone>) kFinishers[] = {
    finish_as<Activation::kNone>,     finish_as<Activation::kRelu>, finish_as<Activation::kGelu>,
    finish_as<Activation::kGeluTanh>, finish_as<Activation::kSilu>, finish_as<Activation::kTanh>};

// Some of one panel's strips, for one block of inputs.
template <class Weight>
struct Block {
  int first_strip, strips;
  int first_input, inputs;
  const Weight* weights;  // [inputs, stride]
  int stride;

  TOYFAST_INLINE Block(const WeightSlice& slice, int strip, int input)
      : first_strip(strip), first_input(input) {
    const BlockPlace place = locate(slice.packed, strip, input);
    strips = smaller(place.panel_end, slice.end) - strip;
    inputs = place.inputs;
    weights = static_cast<const Weight*>(slice.packed.data) + place.offset * kLanes;
    stride = place.stride * kLanes;
  }
  int size() const { return strips * inputs * kLanes; }
};

// `weights` are the block's own, or a widened copy. The tiles prefetch `next` between them.
template <class Weight, class Stored>
void multiply_block(const Matmul& job, const Block<Stored>& block, const Weight* weights,
                    const Block<Stored>& next) {
  const bool is_first = block.first_input == 0;
  const bool is_last = block.first_input + block.inputs == job.weights.packed.inputs;
  const int groups = (job.rows + kTileRows - 1) / kTileRows;
  const int tiles = groups * ((block.strips - 1) / strips_beside(smaller(job.rows, kTileRows)) + 1);
  const int steps = tiles * block.inputs;
  const int step = smaller(block.stride * sizeof(Stored), (next.size() * sizeof(Stored) + steps - 1) / steps);
  const int short_group = job.rows / groups, long_groups = job.rows % groups;
  const char* upcoming = reinterpret_cast<const char*>(next.weights);
  for (int group = 0, row = 0; group < groups; ++group) {
    const int rows = short_group + (group < long_groups);
    float* outputs[kTileRows];
    for (int i = 0; i < rows; ++i) {
      outputs[i] =
          job.output.data + (job.output.places ? job.output.places[row + i] : row + i) * job.output.stride;
      for (int strip = 0; strip < block.strips && job.multiplier; ++strip) {
        __builtin_prefetch(job.multiplier + (outputs[i] - job.output.data) +
                           (block.first_strip + strip) * kLanes);
      }
    }
    Tile<Weight> tile{.input = job.input + row * job.input_stride + block.first_input,
                      .input_stride = job.input_stride,
                      .weights = weights,
                      .weight_stride = size_t(block.stride),
                      .inputs = block.inputs,
                      .bias = is_first ? job.bias : nullptr,
                      .outputs = outputs,
                      .column = block.first_strip * kLanes,
                      .add_to_output = job.add_to_output || !is_first,
                      .upcoming = upcoming,
                      .step = step};
    multiply_rows(tile, rows, block.strips);
    if (is_last && (job.activation != Activation::kNone || job.multiplier)) {
      kFinishers[int(job.activation)](job, outputs, rows, block.first_strip * kLanes, block.strips * kLanes);
    }
    upcoming = tile.upcoming;
    row += rows;
  }
}

template <class Weight>
void multiply(const Matmul& job, float* scratch) {
  const WeightSlice& slice = job.weights;
  Block<Weight> block(slice, slice.begin, 0);
  for (bool is_last = false; !is_last;) {
    const int next_input = block.first_input + block.inputs, next_strip = block.first_strip + block.strips;
    const bool panel_goes_on = next_input < slice.packed.inputs;
    is_last = !panel_goes_on && next_strip == slice.end;
    const Block<Weight> next = is_last         ? Block<Weight>(job.upcoming, job.upcoming.begin, 0)
                               : panel_goes_on ? Block<Weight>(slice, block.first_strip, next_input)
                                               : Block<Weight>(slice, next_strip, 0);
    if (sizeof(Weight) < sizeof(float) && scratch && job.rows >= kRowsWorthWidening) {
      for (int i = 0; i < block.size(); i += kWidth) store(scratch + i, load(block.weights + i));
      multiply_block<float>(job, block, scratch, next);
    } else {
      multiply_block(job, block, block.weights, next);
    }
    block = next;
  }
}

// Calls work(weight), for the type of its argument.
template <class Work>
TOYFAST_INLINE void with_weight_type(WeightType type, Work work) {
  switch (type) {
    case WeightType::kFloat32:
      return work(float{});
    case WeightType::kFloat16:
      return work(Float16{});
    case WeightType::kBfloat16:
      return work(Bfloat16{});
  }
}

void matmul(const Matmul& job, float* scratch) {
  if (job.rows == 0 || job.weights.begin == job.weights.end) return;
  with_weight_type(job.weights.packed.type, [&]<class Weight>(Weight) { multiply<Weight>(job, scratch); });
}

}  // namespace
}  // namespace toyfast
