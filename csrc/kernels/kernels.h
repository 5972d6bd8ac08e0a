// The arithmetic of the core, as a table of functions. kernels.cpp is compiled once for each instruction
// set, and every build but the generic one, which has no fused multiply-add, gives the same bits.
//
// Those builds include this header, so its functions are static: an inline function compiled for AVX-512
// could be the copy that the linker keeps for everyone.
#pragma once

#include <cstddef>
#include <cstdint>

namespace toyfast {

// Sums run across this many logical lanes, whatever the width of the CPU's vectors.
constexpr int kLanes = 16;
// Packed weights come in strips of kLanes outputs, and panels of up to this many strips.
constexpr int kPanelStrips = 4;
// The most inputs that one running sum covers.
constexpr int kMaxBlockInputs = 768;
// Queries in an attention tile, and tiles that the attention kernel works on at a time.
constexpr int kTileQueries = 4;
constexpr int kBatchTiles = 8;

enum class WeightType { kFloat32, kFloat16, kBfloat16 };
enum class Activation { kNone, kRelu, kGelu, kGeluTanh, kSilu, kTanh };

// A matrix in the order that the matmul kernel reads it, since memory gives most to one unbroken stream:
// [run][panel][block of inputs][input][strip][lanes outputs]. A run is one thread's share of the strips.
struct PackedWeights {
  void* data;
  WeightType type;
  int inputs;
  int block_inputs;
  int strips;
  int run_strips;
};

// Where a strip's part of one block lies. Offset and stride count whole sets of lanes.
struct BlockPlace {
  size_t offset;
  int stride;  // from one input to the next: the strips in its panel
  int inputs;
  int panel_end;  // one past its panel's last strip
};

static inline int smaller(int a, int b) { return a < b ? a : b; }
static inline int larger(int a, int b) { return a > b ? a : b; }

static inline BlockPlace locate(const PackedWeights& packed, int strip, int first_input) {
  const int within_run = strip % packed.run_strips, within_panel = within_run % kPanelStrips;
  const int panel_start = strip - within_panel;
  const int run_end = smaller(strip - within_run + packed.run_strips, packed.strips);
  const int stride = smaller(kPanelStrips, run_end - panel_start);
  return {.offset = size_t(panel_start) * packed.inputs + first_input * stride + within_panel,
          .stride = stride,
          .inputs = smaller(packed.block_inputs, packed.inputs - first_input),
          .panel_end = panel_start + stride};
}

// The strips [begin, end) of a matrix.
struct WeightSlice {
  PackedWeights packed;
  int begin, end;
};

// Rows of floats. With `places`, row i is the places[i]-th from the start.
struct RowSet {
  float* data;
  size_t stride;
  const int32_t* places;
};

// output = activation(input x weights + bias [+ output]) [* multiplier]
struct Matmul {
  WeightSlice weights;
  WeightSlice upcoming;  // what this thread will read next, which is prefetched; of the same type
  const float* bias;     // [strips * kLanes]
  const float* input;    // [rows, inputs]
  size_t input_stride;
  RowSet output;  // [rows, strips * kLanes]
  int rows;
  bool add_to_output;
  Activation activation;
  const float* multiplier;  // rows as far apart as the output's, or null
};

struct Normalize {
  const float* gain;  // [size]
  const float* bias;  // [size]
  int size;
  float inner_epsilon, outer_epsilon;  // a row is divided by sqrt(variance + inner) + outer
  bool subtract_mean;
  const float* input;  // [rows, size]
  float* output;       // [rows, size]; may be the input
  size_t stride;
  int rows;
};

// Four queries, each one head of one node, whose keys lie along one path. Spare places repeat the last.
struct AttentionTile {
  size_t path;                    // where the path starts in Attention::paths
  size_t query[kTileQueries];     // offset in Attention::queries and Attention::output
  int32_t head[kTileQueries];     // offset of the query's key head within a node's keys
  int32_t visible[kTileQueries];  // how many nodes of the path it attends to
};

struct Attention {
  const AttentionTile* tiles;
  const int32_t* paths;  // nodes by absolute position; each path is padded to a multiple of four
  const float* queries;
  float* output;
  const float* keys;    // [node, kv_heads * head_dim]
  const float* values;  // [node, kv_heads * head_dim]
  size_t node_stride;
  int head_dim;
  float scale;
};

// Weights rounded to 8 bits: a weight is about its code times its output's scale.
struct CodedWeights {
  uint16_t* codes;    // [panels, pairs, kPanelStrips * kLanes]: the codes of two neighbouring inputs
  float* scales;      // [strips * kLanes]
  const float* bias;  // [strips * kLanes]
  int pairs;
};
constexpr int kLargestCode = 127;
// The product of two scales is still a normal float.
constexpr float kSmallestScale = 0x1p-60f;

struct RowCoding {
  float scale, slack;
};

// output[row, strip] = the strip's largest (input x codes * the row's scale + its slack) * scale + bias
struct Bound {
  CodedWeights weights;
  const int16_t* input;      // [rows, 2 * pairs]
  const RowCoding* codings;  // [rows]
  int rows;
  float* output;  // [rows, strips]
  size_t output_stride;
};

struct Tally {
  int count;
  float sum;
};

struct Kernels {
  // Given scratch, [kMaxBlockInputs * kPanelStrips * kLanes], it widens 16-bit weights there once for many
  // rows, and takes whole panels only; otherwise in every tile.
  void (*matmul)(const Matmul& job, float* scratch);
  void (*normalize)(const Normalize& job);
  // Runs tiles [begin, end). scratch: [kBatchTiles * kTileQueries * the longest padded path].
  void (*attend)(const Attention& job, int begin, int end, float* scratch);
  // Turns the first 2 * pairs dimensions of each head. turn: the cosines, then the sines.
  void (*rotate)(float* heads, int count, int head_dim, const float* turn, int pairs);
  // The first place of the largest value.
  int (*argmax)(const float* values, int count);
  // weights = exp((logits - peak) * scale), padded with zeros to a multiple of kLanes.
  void (*exponentiate)(const float* logits, int count, float peak, float scale, float* weights);
  // sums[i] is the sum of the i-th kLanes values.
  void (*sum_blocks)(const float* values, int blocks, float* sums);
  // Counts and adds up the values that are at least `least`, which is above zero.
  Tally (*tally_from)(const float* values, int count, float least);
  // These two are null where they would save no time.
  void (*encode_strip)(const PackedWeights& packed, int strip, const CodedWeights& coded);
  void (*bound_panels)(const Bound& job, int begin, int end);
};

}  // namespace toyfast
