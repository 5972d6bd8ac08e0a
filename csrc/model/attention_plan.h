#pragma once

#include <span>
#include <vector>

#include "model/token_tree.h"

namespace toyfast {

struct HeadShape {
  int heads, kv_heads, head_dim;
  size_t query_stride;  // from one row of queries to the next
};

// Which queries attend to which nodes, in tiles for the attention kernel. One plan serves every layer.
class AttentionPlan {
 public:
  // The queries are the heads of `nodes`, or of only those that are read.
  void build(const TokenTree& tree, std::span<const NodeId> nodes, bool only_read, const HeadShape& heads);

  std::vector<AttentionTile> tiles;
  std::vector<NodeId> paths;
  HeadShape shape{};
  int longest_path = 0;
  size_t tile_keys = 0;  // keys, summed over the tiles: a measure of the work

 private:
  size_t add_path(const TokenTree& tree, NodeId last);
  void add_tiles(size_t path, size_t first_row);

  std::vector<int> visible_;  // for each querying node of the current chain
};

}  // namespace toyfast
