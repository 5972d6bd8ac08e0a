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
  const Weight* weights;  // [strips, inputs, kLanes]
  int inputs;
  const float* bias;  // null after the first block
  float* output;
  size_t output_stride;
  bool add_to_output;
  const char* upcoming;  // weights to prefetch, upcoming_step bytes for each input
  int upcoming_step;
};

template <int kRows, int kStrips, class Weight>
__attribute__((noinline)) void multiply_tile(const Tile<Weight>& tile) {
  constexpr int kVectors = kStrips * kParts;
  Vec sums[kRows][kVectors];
  TOYFAST_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Vec start = tile.bias ? load(tile.bias + v * kWidth) : Vec{};
    TOYFAST_UNROLL
    for (int row = 0; row < kRows; ++row) sums[row][v] = start;
  }

  const size_t strip_size = size_t(tile.inputs) * kLanes;
  const Weight* weights = tile.weights;
  const char* upcoming = tile.upcoming;
  for (const float *input = tile.input, *end = input + tile.inputs; input != end; ++input) {
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += tile.upcoming_step;
    Vec column[kVectors];
    TOYFAST_UNROLL
    for (int v = 0; v < kVectors; ++v)
      column[v] = load(weights + v / kParts * strip_size + v % kParts * kWidth);
    weights += kLanes;
    TOYFAST_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec value = splat(input[row * tile.input_stride]);
      TOYFAST_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[row][v] = fma(value, column[v], sums[row][v]);
    }
  }

  float* output = tile.output;
  const size_t output_stride = tile.output_stride;
  const bool add_to_output = tile.add_to_output;
  TOYFAST_UNROLL
  for (int row = 0; row < kRows; ++row, output += output_stride) {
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
    multiply_tile<kRows, kStrips>(tile);
    tile.weights += size_t(kStrips) * tile.inputs * kLanes;
    tile.output += kStrips * kLanes;
    tile.upcoming += tile.inputs * tile.upcoming_step;
    if (tile.bias) tile.bias += kStrips * kLanes;
  }
  if constexpr (kStrips > 1) multiply_rows<Weight, kRows, kStrips / 2>(tile, rows, strips);
}

template <Activation kKind>
void finish_as(const Matmul& job, size_t offset, int rows, int columns) {
  for (int row = 0; row < rows; ++row, offset += job.output_stride) {
    float* output = job.output + offset;
    const float* multiplier = job.multiplier ? job.multiplier + offset : nullptr;
    for (int column = 0; column < columns; column += kWidth) {
      const Vec value = activate<kKind>(load(output + column));
      store(output + column, multiplier ? value * load(multiplier + column) : value);
    }
  }
}

// Applies the activation and the multiplier to outputs that are still in the first-level cache.
void finish(const Matmul& job, size_t offset, int rows, int columns) {
  switch (job.activation) {
    case Activation::kRelu:
      return finish_as<Activation::kRelu>(job, offset, rows, columns);
    case Activation::kGelu:
      return finish_as<Activation::kGelu>(job, offset, rows, columns);
    case Activation::kGeluTanh:
      return finish_as<Activation::kGeluTanh>(job, offset, rows, columns);
    case Activation::kSilu:
      return finish_as<Activation::kSilu>(job, offset, rows, columns);
    case Activation::kTanh:
      return finish_as<Activation::kTanh>(job, offset, rows, columns);
    case Activation::kNone:
      if (job.multiplier) finish_as<Activation::kNone>(job, offset, rows, columns);
  }
}

// Some of one panel's strips, for one block of inputs.
struct Block {
  int first_strip, strips;
  int first_input, inputs;
  const char* next;  // the weights that follow, which the tiles prefetch between them
  int next_bytes_per_input;
};

template <class Weight>
void multiply_block(const Matmul& job, const Block& block, const Weight* weights) {
  const bool is_first = block.first_input == 0;
  const bool is_last = block.first_input + block.inputs == job.weights.inputs;
  const int groups = (job.rows + kTileRows - 1) / kTileRows;
  const int tiles = groups * larger(1, block.strips / strips_beside(kTileRows));
  const int step = smaller(kCacheLine, (block.next_bytes_per_input + tiles - 1) / tiles);
  const int short_group = job.rows / groups, long_groups = job.rows % groups;
  const char* upcoming = block.next;
  for (int group = 0, row = 0; group < groups; ++group) {
    const int rows = short_group + (group < long_groups);
    const size_t offset = row * job.output_stride + block.first_strip * kLanes;
    Tile<Weight> tile{.input = job.input + row * job.input_stride + block.first_input,
                      .input_stride = job.input_stride,
                      .weights = weights,
                      .inputs = block.inputs,
                      .bias = is_first ? job.bias + block.first_strip * kLanes : nullptr,
                      .output = job.output + offset,
                      .output_stride = job.output_stride,
                      .add_to_output = job.add_to_output || !is_first,
                      .upcoming = upcoming,
                      .upcoming_step = step};
    multiply_rows(tile, rows, block.strips);
    if (is_last) finish(job, offset, rows, block.strips * kLanes);
    upcoming = tile.upcoming;
    row += rows;
  }
}

template <class Weight>
void multiply(const Matmul& job, int begin, int end, float* scratch) {
  const PackedWeights& packed = job.weights;
  for (int strip = begin; strip < end;) {
    const int panel_start = strip - strip % kPanelStrips;
    const int panel_strips = smaller(kPanelStrips, packed.strips - panel_start);
    const int strips = smaller(panel_start + panel_strips, end) - strip;
    const Weight* source =
        static_cast<const Weight*>(packed.data) + size_t(panel_start) * packed.inputs * kLanes;
    for (int input = 0; input < packed.inputs; input += packed.block_inputs) {
      const int inputs = smaller(packed.block_inputs, packed.inputs - input);
      const Weight* weights = source + (strip - panel_start) * inputs * kLanes;
      source += panel_strips * inputs * kLanes;
      const Block block{strip,
                        strips,
                        input,
                        inputs,
                        reinterpret_cast<const char*>(source),
                        int(kPanelStrips * kLanes * sizeof(Weight))};
      if (sizeof(Weight) < sizeof(float) && job.rows >= kRowsWorthWidening) {
        for (int i = 0; i < strips * inputs * kLanes; i += kWidth) store(scratch + i, load(weights + i));
        multiply_block<float>(job, block, scratch);
      } else {
        multiply_block(job, block, weights);
      }
    }
    strip += strips;
  }
}

void matmul(const Matmul& job, int begin, int end, float* scratch) {
  if (job.rows == 0) return;
  switch (job.weights.type) {
    case WeightType::kFloat32:
      return multiply<float>(job, begin, end, scratch);
    case WeightType::kFloat16:
      return multiply<Float16>(job, begin, end, scratch);
    case WeightType::kBfloat16:
      return multiply<Bfloat16>(job, begin, end, scratch);
  }
}

}  // namespace
}  // namespace toyfast
