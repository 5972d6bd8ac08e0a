#include "model/attention_plan.h"

#include <algorithm>

#include "support/buffer.h"

namespace toyfast {

void AttentionPlan::build(const TokenTree& tree, std::span<const NodeId> nodes, bool only_read,
                          const HeadShape& heads) {
  shape = heads;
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
      if (tree[id].is_read || !only_read) visible_.push_back(tree[tree.is_causal() ? id : last].depth + 1);
    }
    if (visible_.empty()) continue;
    add_tiles(add_path(tree, last), row);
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

void AttentionPlan::add_tiles(size_t path, size_t first_row) {
  const int rows = int(visible_.size()), group = shape.heads / shape.kv_heads;
  int filled = 0;
  const auto add = [&](int row, int head, int key_head) {
    if (filled == 0) {
      tiles.emplace_back().path = path;
      tile_keys += visible_[row];
    }
    AttentionTile& tile = tiles.back();
    for (int place = filled; place < kTileQueries; ++place) {
      tile.query[place] = (first_row + row) * shape.query_stride + head * shape.head_dim;
      tile.head[place] = key_head * shape.head_dim;
      tile.visible[place] = visible_[row];
    }
    filled = (filled + 1) % kTileQueries;
  };

  // A tile on one key head loads a quarter as much. That is worth leaving a quarter of its places empty,
  // unless the path is so short that its keys stay in the first-level cache.
  constexpr int kShortPath = 32;
  const int mixed_tiles = ceil_div(rows * shape.heads, kTileQueries);
  const int pure_tiles = shape.kv_heads * ceil_div(rows * group, kTileQueries);
  if (3 * pure_tiles > (visible_.back() > kShortPath ? 4 : 3) * mixed_tiles) {
    for (int row = 0; row < rows; ++row) {
      for (int head = 0; head < shape.heads; ++head) add(row, head, head / group);
    }
    return;
  }
  for (int key_head = 0; key_head < shape.kv_heads; ++key_head, filled = 0) {
    for (int row = 0; row < rows; ++row) {
      for (int member = 0; member < group; ++member) add(row, key_head * group + member, key_head);
    }
  }
}

}  // namespace toyfast
