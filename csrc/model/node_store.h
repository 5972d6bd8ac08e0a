#pragma once

#include "model/config.h"
#include "model/token_tree.h"
#include "support/buffer.h"

namespace toyfast {

// What is kept of a node that is read.
enum class Keep { kFinalState, kResidualStream };

// What the forward pass leaves behind for each node of a TokenTree: keys, values and states.
class NodeStore {
 public:
  NodeStore(const Config& config, int capacity, Keep keep, Pages pages)
      : keep_(keep),
        capacity_(capacity),
        // A bidirectional pass sees all of a sequence at once, so each layer may overwrite the one before.
        layer_rows_(config.causal ? capacity : 0),
        value_offset_(round_up(config.key_width(), kLanes)),
        keys_and_values_(2 * value_offset_, capacity_ * cached_layers(config), pages),
        states_(config.width, capacity_ * kept_states(config, keep)) {}

  static size_t bytes_per_node(const Config& config, Keep keep) {
    return sizeof(float) *
           (cached_layers(config) * 2 * config.key_width() + kept_states(config, keep) * config.width);
  }

  Keep keep() const { return keep_; }
  // A row for each node. Its values follow its keys.
  RowSet keys(int layer, const NodeId* nodes = nullptr) const {
    return {keys_and_values_.row(layer * layer_rows_), keys_and_values_.stride(), nodes};
  }
  RowSet values(int layer, const NodeId* nodes = nullptr) const {
    return from_column(keys(layer, nodes), value_offset_);
  }
  // With Keep::kFinalState, level 0 is the state after the final norm. Otherwise it is the layers passed.
  float* state(NodeId node, int level = 0) const { return states_.row(level * capacity_ + node); }

 private:
  static size_t cached_layers(const Config& config) { return config.causal ? config.layers : 1; }
  static size_t kept_states(const Config& config, Keep keep) {
    return keep == Keep::kFinalState ? 1 : config.layers + 1;
  }

  Keep keep_;
  size_t capacity_, layer_rows_, value_offset_;
  Table keys_and_values_, states_;
};

}  // namespace toyfast
