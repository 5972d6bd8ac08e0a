#pragma once

#include <span>
#include <vector>

#include "model/token_tree.h"

namespace toyfast {

// Which queries attend to which nodes, in tiles for the attention kernel. One plan serves every layer.
class AttentionPlan {
 public:
  // The queries are the heads of `nodes`, or of only those that are read, in rows `query_stride` apart.
  void build(const Config& config, const TokenTree& tree, std::span<const NodeId> nodes, bool only_read,
             size_t query_stride);

  std::vector<AttentionTile> tiles;
  std::vector<NodeId> paths;
  int longest_path = 0;
  size_t tile_keys = 0;  // keys, summed over the tiles: a measure of the work

 private:
  size_t add_path(const TokenTree& tree, NodeId last);
  void add_tiles(const Config& config, size_t path, size_t first_query, size_t query_stride);

  std::vector<int> visible_;  // for each querying node of the current chain
};

}  // namespace toyfast
