#include "model/forward.h"

#include <algorithm>
#include <cmath>

namespace toyfast {

void Forward::run(TokenTree& tree, NodeStore& store) {
  const std::span<const NodeId> nodes = tree.fresh();
  // A bidirectional sequence cannot be cut.
  const size_t chunks = config_.causal ? ceil_div(nodes.size(), chunk_rows(model_) * 3 / 2) : !nodes.empty();
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    const size_t begin = nodes.size() * chunk / chunks, end = nodes.size() * (chunk + 1) / chunks;
    run_chunk({tree, nodes.subspan(begin, end - begin), store});
  }
  tree.mark_computed();
}

void Forward::run_chunk(const Chunk& chunk) {
  rows_.clear();
  for (const NodeId id : chunk.nodes) rows_.push_back({id, chunk.tree[id]});
  reserve(rows());
  extend_rotary_table();
  plan_.build(chunk.tree, chunk.nodes, false, head_shape());

  const bool keep_stream = chunk.store.keep() == Keep::kResidualStream;
  model_.first_layer ? look_up_first_layer(chunk.store) : embed();
  for (int index = 0; index < config_.layers; ++index) {
    if (keep_stream) save_states(chunk.store, index);
    run_layer(index, chunk);
  }
  if (config_.final_norm && !keep_stream) normalize_residual(model_.final_norm);
  save_states(chunk.store, keep_stream ? config_.layers : 0);
}

void Forward::run_layer(int index, const Chunk& chunk) {
  const Layer& layer = model_.layers[index];
  const bool post_norm = config_.norm_placement == NormPlacement::kPost;
  const bool parallel = config_.norm_placement == NormPlacement::kParallel;

  const bool is_folded = index + 1 == config_.layers && !model_.folded_heads.empty();
  is_folded ? attend_folded(index, chunk) : attend(index, chunk);
  if (parallel) layer_input(layer.mlp_norm);
  operations_.multiply(attended_, rows(),
                       {{.linear = layer.attention_output, .output = residual_, .add_to_output = true}});
  if (post_norm) normalize_residual(layer.attention_norm);

  const Table& input = parallel ? normed_ : layer_input(layer.mlp_norm);
  if (config_.gated) {
    const Product gate{layer.gate, gate_, config_.activation};
    operations_.multiply(input, rows(), {gate, {.linear = layer.up, .output = inner_, .multiplier = &gate_}});
  } else {
    operations_.multiply(input, rows(), {{layer.up, inner_, config_.activation}});
  }
  operations_.multiply(inner_, rows(), {{.linear = layer.down, .output = residual_, .add_to_output = true}});
  if (post_norm) normalize_residual(layer.mlp_norm);
}

// From residual_ to attended_.
void Forward::attend(int index, const Chunk& chunk) {
  const Layer& layer = model_.layers[index];
  const Product query{layer.query, queries_};
  const Product key{layer.key, chunk.store.keys(index, chunk.nodes.data())};
  const Product value{layer.value, chunk.store.values(index, chunk.nodes.data())};
  // Of a node that nobody reads, the last layer needs only the keys and values.
  const bool trim = index + 1 == config_.layers &&
                    std::ranges::any_of(rows_, [](const Row& row) { return !row.node.is_read; });
  if (trim) {
    operations_.multiply(layer_input(layer.attention_norm), rows(), {key, value});
  } else if (index > 0 || !model_.first_layer) {
    operations_.multiply(layer_input(layer.attention_norm), rows(), {query, key, value});
  }
  position_heads(layer.key_norm, key.output, config_.kv_heads);
  if (trim) {
    drop_unread_rows(chunk, head_shape());
    operations_.multiply(layer_input(layer.attention_norm), rows(), {query});
  }
  position_heads(layer.query_norm, queries_, config_.heads);
  operations_.attend(plan_, queries_, key.output, value.output, attended_);
}

// The same, as FoldedHead describes. Each head's query and result are as wide as the model.
void Forward::attend_folded(int index, const Chunk& chunk) {
  const Layer& layer = model_.layers[index];
  const int width = config_.width, head_dim = config_.head_dim;
  const Table& input = layer_input(layer.attention_norm);
  const RowSet inputs = chunk.store.keys(index, chunk.nodes.data());
  operations_.for_each_row(rows(), width,
                           [&](int row) { std::copy_n(input.row(row), width, row_of(inputs, row)); });

  drop_unread_rows(chunk, {config_.heads, 1, width, wide_queries_.stride()});
  if (rows() == 0) return;
  wide_queries_.reserve(rows());
  wide_attended_.reserve(rows());
  operations_.multiply(layer_input(layer.attention_norm), rows(), {{layer.query, queries_}});
  for (int head = 0; head < config_.heads; ++head) {
    const Product widen{model_.folded_heads[head].transposed_key, from_column(wide_queries_, head * width)};
    operations_.multiply(from_column(queries_, head * head_dim), rows(), {widen});
  }
  operations_.attend(plan_, wide_queries_, inputs, inputs, wide_attended_);
  for (int head = 0; head < config_.heads; ++head) {
    const Product narrow{model_.folded_heads[head].value, from_column(attended_, head * head_dim)};
    operations_.multiply(from_column(wide_attended_, head * width), rows(), {narrow});
  }
}

void Forward::embed() {
  const int width = config_.width;
  operations_.for_each_row(rows(), kLanes * width, [&](int row) {
    const Node& node = rows_[row].node;
    float *const state = residual_.row(row), *const term = normed_.row(row);
    const auto add = [&](const Matrix& table, int entry) {
      table.read_row(entry, term);
      for (int i = 0; i < width; ++i) state[i] += term[i];
    };
    model_.token_embedding.read_row(node.symbol.token(), state);
    for (int i = 0; i < width; ++i) state[i] *= config_.embedding_scale;
    if (config_.segment_embedding) add(model_.segment_embedding, node.symbol.second_segment());
    if (config_.position_rows) add(model_.position_embedding, node.position);
  });
  if (config_.embedding_norm) normalize_residual(model_.embedding_norm);
}

const Table& Forward::start_head(const Fill& fill, size_t first, int size, bool apply_final_norm) {
  head_input_.reserve(size);
  for (int row = 0; row < size; ++row) fill(first + row, head_input_.row(row));
  if (apply_final_norm && config_.final_norm) {
    operations_.normalize(model_.final_norm, head_input_, size, head_input_);
  }
  if (config_.head_norm) operations_.normalize(model_.head_norm, head_input_, size, head_input_);
  const Table* input = &head_input_;
  for (size_t layer = 0; layer + 1 < head_.size(); input = &head_[layer++]) {
    head_[layer].reserve(size);
    operations_.multiply(*input, size, {{model_.head[layer], head_[layer], config_.head_activation}});
  }
  return *input;
}

bool Forward::screen_out(const Fill& fill, std::span<int> best) {
  const size_t most_rows = chunk_rows(model_);
  for (size_t first = 0; search_ && first < best.size(); first += most_rows) {
    const std::span<int> batch = best.subspan(first, std::min(most_rows, best.size() - first));
    if (!search_->find_best(start_head(fill, first, int(batch.size()), false), batch)) search_.reset();
  }
  return search_.has_value();
}

void Forward::read_out(size_t count, const Fill& fill,
                       const std::function<void(size_t, const float*, int)>& use, bool apply_final_norm) {
  constexpr size_t kOutputFloats = 4 << 20, kFewestRows = 64;
  const size_t most_rows =
      std::clamp<size_t>(kOutputFloats / config_.outputs, kFewestRows, chunk_rows(model_));
  for (size_t batch = 0, batches = ceil_div(count, most_rows); batch < batches; ++batch) {
    const size_t first = count * batch / batches;
    const int size = int(count * (batch + 1) / batches - first);
    head_.back().reserve(size);
    operations_.multiply(start_head(fill, first, size, apply_final_norm), size,
                         {{model_.head.back(), head_.back()}});
    const size_t pieces = size_t(size) * config_.outputs >= 8192 ? team_.threads() : 1;
    team_.split(size, pieces, [&](size_t begin, size_t end, int thread) {
      for (size_t row = begin; row < end; ++row) use(first + row, head_.back().row(row), thread);
    });
  }
}

const Table& Forward::layer_input(const Norm& norm) {
  if (config_.norm_placement == NormPlacement::kPost) return residual_;
  operations_.normalize(norm, residual_, rows(), normed_);
  return normed_;
}

void Forward::position_heads(const Norm& norm, RowSet target, int count) {
  const size_t size = config_.rotary_dim;
  if (!config_.qk_norm && size == 0) return;
  operations_.for_each_row(rows(), count * config_.head_dim, [&](int row) {
    float* heads = row_of(target, row);
    if (config_.qk_norm) operations_.normalize_heads(norm, heads, count);
    if (size == 0) return;
    model_.kernels.rotate(heads, count, config_.head_dim, &rotations_[rows_[row].node.position * size],
                          int(size / 2));
  });
}

void Forward::extend_rotary_table() {
  const size_t size = config_.rotary_dim, pairs = size / 2;
  for (const Row& row : rows_) {
    while (rotations_.size() < (row.node.position + 1) * size) {
      const size_t start = rotations_.size();
      rotations_.resize(start + size);
      for (size_t pair = 0; pair < pairs; ++pair) {
        // The angle is rounded to a float, as it was when the model was trained.
        const double angle = float(start / size) * model_.rotary_frequencies[pair];
        rotations_[start + pair] = float(std::cos(angle));
        rotations_[start + pairs + pair] = float(std::sin(angle));
      }
    }
  }
}

void Forward::drop_unread_rows(const Chunk& chunk, const HeadShape& shape) {
  plan_.build(chunk.tree, chunk.nodes, true, shape);
  int kept = 0;
  for (int row = 0; row < rows(); ++row) {
    if (!rows_[row].node.is_read) continue;
    if (kept != row) std::copy_n(residual_.row(row), config_.width, residual_.row(kept));
    rows_[kept++] = rows_[row];
  }
  rows_.resize(kept);
}

void Forward::save_states(NodeStore& store, int level) {
  for (int row = 0; row < rows(); ++row) {
    std::copy_n(residual_.row(row), config_.width, store.state(rows_[row].id, level));
  }
}

Forward::Forward(const Model& model, Team& team)
    : model_(model),
      config_(model.config),
      team_(team),
      operations_(model, team),
      residual_(config_.width),
      normed_(config_.width),
      queries_(config_.query_width()),
      attended_(config_.query_width()),
      wide_queries_(config_.heads * config_.width),
      wide_attended_(config_.heads * config_.width),
      gate_(config_.mlp_width),
      inner_(config_.mlp_width),
      head_input_(config_.pooled_width()) {
  for (const Linear& layer : model.head) head_.emplace_back(layer.weight.outputs());
  if (model.screen) search_.emplace(*model.screen, team);
}

int Forward::chunk_rows(const Model& model) { return model.is_small() ? 192 : 288; }

void Forward::reserve(size_t count) {
  for (Table* table : {&residual_, &normed_, &queries_, &attended_, &inner_}) {
    table->reserve(count);
  }
  if (config_.gated) gate_.reserve(count);
}

}  // namespace toyfast
