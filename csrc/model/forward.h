#pragma once

#include <span>
#include <vector>

#include "model/operations.h"

namespace toyfast {

// The one forward pass, with the working memory of one stream.
class Forward {
 public:
  Forward(const Model& model, Team& team);

  // How many nodes make an efficient pass.
  static int chunk_rows(const Model& model);
  // Fills Model::first_layer, if such a table would be small.
  static void tabulate_first_layer(Model& model, Interrupt& interrupt);

  // Computes the tree's fresh nodes, and leaves their keys, values and states in the store.
  void run(TokenTree& tree, NodeStore& store);

  // The head on `count` states, a bounded batch at a time. fill(index, state) writes a state that has been
  // through the final norm, unless `apply_final_norm`. use(index, outputs, thread) may run on any thread.
  void read_out(size_t count, const std::function<void(size_t, float*)>& fill,
                const std::function<void(size_t, const float*, int)>& use, bool apply_final_norm = false);

 private:
  void run_chunk(const TokenTree& tree, std::span<const NodeId> nodes, NodeStore& store);
  void attention(const Layer& layer, int index, const TokenTree& tree, std::span<const NodeId> nodes,
                 NodeStore& store);
  void mlp(const Layer& layer);

  void embed();
  void look_up_first_layer();
  // Calls copy(place in the table, place in the working rows, floats) for each part of each row.
  template <class Copy>
  void for_each_first_layer_part(const Table& table, const Copy& copy);
  const Table& layer_input(const Norm& norm);
  void position_heads(const Norm& norm, float* heads, int count, const Node& node);
  void drop_unread_rows();
  void save_states(NodeStore& store, int level);
  void reserve(size_t rows);
  void extend_rotary_table();
  int rows() const { return int(rows_.size()); }

  struct Row {
    NodeId id;
    Node node;
  };

  const Model& model_;
  const Config& config_;
  Team& team_;
  Operations operations_;
  AttentionPlan plan_;
  std::vector<Row> rows_;
  Table residual_, normed_;       // [rows, width]
  Table queries_, attended_;      // [rows, heads * head_dim]
  Table keys_, values_;           // [rows, kv_heads * head_dim]
  Table gate_, inner_;            // [rows, mlp_width]
  std::vector<Table> head_;       // [rows, outputs] for each layer of the head
  std::vector<float> rotations_;  // [position, rotary_dim]: cosines, then sines
};

}  // namespace toyfast
