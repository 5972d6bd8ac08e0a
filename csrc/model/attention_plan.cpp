#include "model/attention_plan.h"

#include <algorithm>

#include "support/buffer.h"

namespace toyfast {

void AttentionPlan::build(const Config& config, const TokenTree& tree, std::span<const NodeId> nodes,
                          bool only_read, size_t query_stride) {
  tiles.clear();
  paths.clear();
  longest_path = 0;
  tile_keys = 0;
  // A chain is a run of nodes in which each is the parent of the next. They all attend along one path.
  for (size_t begin = 0, end, row = 0; begin < nodes.size(); begin = end) {
    for (end = begin + 1; end < nodes.size() && tree[nodes[end]].parent == nodes[end - 1];) ++end;
    const NodeId last = nodes[end - 1];
    visible_.clear();
    for (const NodeId id : nodes.subspan(begin, end - begin)) {
      if (tree[id].is_read || !only_read) visible_.push_back(tree[config.causal ? id : last].depth + 1);
    }
    if (visible_.empty()) continue;
    add_tiles(config, add_path(tree, last), row * query_stride, query_stride);
    row += visible_.size();
  }
}

size_t AttentionPlan::add_path(const TokenTree& tree, NodeId last) {
  const size_t start = paths.size();
  const int padded = round_up(tree[last].depth + 1, kLanes / kTileQueries);
  longest_path = std::max(longest_path, padded);
  paths.resize(start + padded, last);
  for (NodeId id = last; id != kNoNode; id = tree[id].parent) paths[start + tree[id].depth] = id;
  return start;
}

void AttentionPlan::add_tiles(const Config& config, size_t path, size_t first_query, size_t query_stride) {
  const int rows = int(visible_.size()), group = config.heads / config.kv_heads;
  int filled = 0;
  const auto add = [&](int row, int head, int key_head) {
    if (filled == 0) {
      tiles.emplace_back().path = path;
      tile_keys += visible_[row];
    }
    AttentionTile& tile = tiles.back();
    for (int place = filled; place < kTileQueries; ++place) {
      tile.query[place] = first_query + row * query_stride + head * config.head_dim;
      tile.head[place] = key_head * config.head_dim;
      tile.visible[place] = visible_[row];
    }
    filled = (filled + 1) % kTileQueries;
  };

  // A tile on one key head loads a quarter as much, which is worth leaving a quarter of its places empty.
  const int mixed_tiles = ceil_div(rows * config.heads, kTileQueries);
  const int pure_tiles = config.kv_heads * ceil_div(rows * group, kTileQueries);
  const bool keep_pure = 3 * pure_tiles <= 4 * mixed_tiles;
  for (int key_head = 0; key_head < config.kv_heads; ++key_head) {
    for (int row = 0; row < rows; ++row) {
      for (int member = 0; member < group; ++member) add(row, key_head * group + member, key_head);
    }
    if (keep_pure) filled = 0;
  }
}

}  // namespace toyfast
