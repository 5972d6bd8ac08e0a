#include "model/operations.h"

#include <algorithm>

namespace toyfast {
namespace {

// Less work than this is done sooner than another thread could be told of it.
constexpr size_t kMultiplyAddsPerPiece = 200'000;
// With fewer rows than this, a product takes as long as reading its weights does.
constexpr int kRowsToHideWeights = 6;
// With small weights and this many rows each, threads take rows, which then stay in their own caches.
constexpr size_t kRowsPerPiece = 18;
// Threads take outputs in pairs of strips, the narrowest tile that runs at full speed.
constexpr int kSplitStrips = 2;

}  // namespace

Operations::Operations(const Model& model, Team& team)
    : model_(model), team_(team), scratch_(team.threads()) {}

size_t Operations::pieces_for(size_t multiply_adds) const {
  return std::clamp<size_t>(multiply_adds / kMultiplyAddsPerPiece, 1, team_.threads());
}

void Operations::multiply(const Table& input, int rows, std::initializer_list<Product> products) {
  size_t weights = 0;
  for (const Product& product : products) {
    weights += size_t(product.linear.weight.inputs()) * product.linear.weight.outputs();
  }
  const size_t pieces = pieces_for(weights * std::max(rows, kRowsToHideWeights));
  const bool by_rows = model_.is_small() && size_t(rows) >= kRowsPerPiece * pieces;

  team_.interrupt().check();
  team_.split(pieces, pieces, [&](size_t piece, size_t, int thread) {
    const auto cut = [&](int total, size_t index) { return int(total * index / pieces); };
    const int first_row = by_rows ? cut(rows, piece) : 0, end_row = by_rows ? cut(rows, piece + 1) : rows;
    float* scratch =
        model_.is_small() ? nullptr : scratch_[thread].reserve(kMaxBlockInputs * kPanelStrips * kLanes);
    for (const Product& product : products) {
      const PackedWeights& packed = product.linear.weight.packed();
      const auto strip_at = [&](size_t index) {
        return std::min(packed.strips, kSplitStrips * cut(ceil_div(packed.strips, kSplitStrips), index));
      };
      const Matmul job{.weights = packed,
                       .bias = product.linear.bias,
                       .input = input.row(first_row),
                       .input_stride = input.stride(),
                       .output = product.output.row(first_row),
                       .output_stride = product.output.stride(),
                       .rows = end_row - first_row,
                       .add_to_output = product.add_to_output,
                       .activation = product.activation,
                       .multiplier = product.multiplier ? product.multiplier->row(first_row) : nullptr};
      model_.kernels.matmul(job, strip_at(by_rows ? 0 : piece), strip_at(by_rows ? pieces : piece + 1),
                            scratch);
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

void Operations::attend(const AttentionPlan& plan, const NodeStore& store, int layer, const Table& queries,
                        const Table& output) {
  const Config& config = model_.config;
  const Attention job{.tiles = plan.tiles.data(),
                      .paths = plan.paths.data(),
                      .queries = queries.row(0),
                      .output = output.row(0),
                      .keys = store.keys(layer, 0),
                      .values = store.values(layer, 0),
                      .node_stride = store.node_stride(),
                      .head_dim = config.head_dim,
                      .scale = config.query_scale};
  // Tiles differ in length, so there are more pieces than threads where there are tiles enough.
  size_t pieces = pieces_for(plan.tile_keys * config.head_dim * 2 * kStreamingCost);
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
