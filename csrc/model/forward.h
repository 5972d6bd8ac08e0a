#pragma once

#include <span>
#include <vector>

#include "model/node_store.h"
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
  using Fill = std::function<void(size_t, float*)>;
  void read_out(size_t count, const Fill& fill, const std::function<void(size_t, const float*, int)>& use,
                bool apply_final_norm = false);
  // For each of best.size() states, the first place of the head's largest output. Returns false, from then
  // on, if the model has no screen or it does not pay.
  bool screen_out(const Fill& fill, std::span<int> best);

 private:
  // Nodes that go through all the layers together.
  struct Chunk {
    const TokenTree& tree;
    std::span<const NodeId> nodes;
    NodeStore& store;
  };

  void run_chunk(const Chunk& chunk);
  void run_layer(int index, const Chunk& chunk);
  void attend(int index, const Chunk& chunk);
  void attend_folded(int index, const Chunk& chunk);

  // Returns the input of the head's last layer, for the states [first, first + size).
  const Table& start_head(const Fill& fill, size_t first, int size, bool apply_final_norm);

  void embed();
  void look_up_first_layer(NodeStore& store);
  const Table& layer_input(const Norm& norm);
  void position_heads(const Norm& norm, RowSet target, int count);
  void drop_unread_rows(const Chunk& chunk, const HeadShape& shape);
  void save_states(NodeStore& store, int level);
  void reserve(size_t rows);
  void extend_rotary_table();
  void normalize_residual(const Norm& norm) { operations_.normalize(norm, residual_, rows(), residual_); }
  HeadShape head_shape() const {
    return {config_.heads, config_.kv_heads, config_.head_dim, queries_.stride()};
  }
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
  Table residual_, normed_;             // [rows, width]
  Table queries_, attended_;            // [rows, heads * head_dim]
  Table wide_queries_, wide_attended_;  // [rows that are read, heads * width]
  Table gate_, inner_;                  // [rows, mlp_width]
  Table head_input_;                    // [rows, pooled_width]
  std::vector<Table> head_;             // [rows, outputs] for each layer of the head
  std::optional<Screen::Search> search_;
  std::vector<float> rotations_;  // [position, rotary_dim]: cosines, then sines
};

}  // namespace toyfast
