#include "model/operations.h"

#include <algorithm>

#include "kernels/dispatch.h"

namespace toyfast {
namespace {

// Less work than this is done sooner than another thread could be told of it.
constexpr size_t kMultiplyAddsPerPiece = 200'000;
// With fewer rows than this, a product takes as long as reading its weights does.
constexpr int kRowsToHideWeights = 6;
// With this many rows each, threads take rows, which then stay in their own caches, and not outputs. Each
// thread then reads all the weights, which takes more rows to hide if they come from memory.
constexpr size_t kRowsPerPiece = 18, kRowsPerLargePiece = 60;

}  // namespace

Operations::Operations(const Model& model, Team& team)
    : model_(model),
      team_(team),
      widen_once_(!model.is_small() && !widening_is_free()),
      scratch_(team.threads()) {}

size_t Operations::pieces_for(size_t multiply_adds) const {
  return std::clamp<size_t>(multiply_adds / kMultiplyAddsPerPiece, 1, team_.threads());
}

void Operations::multiply(RowSet input, int rows, std::initializer_list<Product> products) {
  size_t weights = 0;
  for (const Product& product : products) {
    weights += size_t(product.linear.weight.inputs()) * product.linear.weight.outputs();
  }
  const size_t pieces = pieces_for(weights * std::max(rows, kRowsToHideWeights));
  const size_t rows_per_piece = model_.is_small() ? kRowsPerPiece : kRowsPerLargePiece;
  const bool by_rows = size_t(rows) >= rows_per_piece * pieces;

  team_.interrupt().check();
  team_.split(pieces, pieces, [&](size_t piece, size_t, int thread) {
    const auto cut = [&](int total, size_t index) { return int(total * index / pieces); };
    const int first_row = by_rows ? cut(rows, piece) : 0, end_row = by_rows ? cut(rows, piece + 1) : rows;
    float* scratch =
        widen_once_ ? scratch_[thread].reserve(kMaxBlockInputs * kPanelStrips * kLanes) : nullptr;
    const auto slice_of = [&](const Matrix& matrix) {
      const PackedWeights& packed = matrix.packed();
      if (by_rows) return WeightSlice{packed, 0, packed.strips};
      const int runs = ceil_div(packed.strips, packed.run_strips);
      const auto start = [&](size_t index) {
        return std::min(packed.strips, packed.run_strips * cut(runs, index));
      };
      return WeightSlice{packed, start(piece), start(piece + 1)};
    };
    for (const Product& product : products) {
      const Matmul job{.weights = slice_of(product.linear.weight),
                       .upcoming = slice_of(product.linear.next),
                       .bias = product.linear.bias,
                       .input = row_of(input, first_row),
                       .input_stride = input.stride,
                       .output = from_row(product.output, first_row),
                       .rows = end_row - first_row,
                       .add_to_output = product.add_to_output,
                       .activation = product.activation,
                       .multiplier = product.multiplier ? product.multiplier->row(first_row) : nullptr};
      model_.kernels.matmul(job, scratch);
    }
  });
}

Normalize Operations::describe(const Norm& norm, const float* input, float* output, size_t stride,
                               int rows) const {
  const Config& config = model_.config;
  return {.gain = norm.gain,
          .bias = norm.bias,
          .size = norm.size,
          .inner_epsilon = config.norm_eps_outside ? 0 : config.norm_eps,
          .outer_epsilon = config.norm_eps_outside ? config.norm_eps : 0,
          .subtract_mean = config.norm == NormKind::kLayer,
          .input = input,
          .output = output,
          .stride = stride,
          .rows = rows};
}

void Operations::normalize(const Norm& norm, const Table& input, int rows, const Table& output) {
  team_.split(rows, pieces_for(size_t(rows) * norm.size * kStreamingCost),
              [&](size_t begin, size_t end, int) {
                model_.kernels.normalize(
                    describe(norm, input.row(begin), output.row(begin), input.stride(), int(end - begin)));
              });
}

void Operations::normalize_heads(const Norm& norm, float* heads, int count) const {
  model_.kernels.normalize(describe(norm, heads, heads, norm.size, count));
}

void Operations::attend(const AttentionPlan& plan, const Table& queries, RowSet keys, RowSet values,
                        const Table& output) {
  const Attention job{.tiles = plan.tiles.data(),
                      .paths = plan.paths.data(),
                      .queries = queries.row(0),
                      .output = output.row(0),
                      .keys = keys.data,
                      .values = values.data,
                      .node_stride = keys.stride,
                      .head_dim = plan.shape.head_dim,
                      .scale = model_.config.query_scale};
  // Tiles differ in length, so there are more pieces than threads where there are tiles enough.
  size_t pieces = pieces_for(plan.tile_keys * plan.shape.head_dim * 2 * kStreamingCost);
  if (pieces > 1) pieces *= std::clamp<size_t>(plan.tiles.size() / (pieces * 2 * kBatchTiles), 1, 8);
  team_.split(plan.tiles.size(), pieces, [&](size_t begin, size_t end, int thread) {
    float* scratch = scratch_[thread].reserve(size_t(kBatchTiles) * kTileQueries * plan.longest_path);
    constexpr size_t kTilesBetweenChecks = 128 * kBatchTiles;
    for (; begin < end; begin += kTilesBetweenChecks) {
      team_.interrupt().check();
      model_.kernels.attend(job, int(begin), int(std::min(end, begin + kTilesBetweenChecks)), scratch);
    }
  });
}

}  // namespace toyfast
