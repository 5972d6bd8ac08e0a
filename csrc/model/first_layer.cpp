// The first layer's query, key and value depend only on a node's token, segment and position. Where those
// have few combinations, a table of them all saves a matmul in every pass.
#include <algorithm>

#include "model/forward.h"

namespace toyfast {
namespace {

constexpr int kRowsAhead = 2;
constexpr size_t kMaxTableBytes = 16 << 20;

size_t segments(const Config& config) { return config.segment_embedding ? 2 : 1; }

size_t table_row(const Config& config, const Node& node) {
  const size_t position = config.position_rows ? node.position : 0;
  const size_t segment = config.segment_embedding && node.symbol.second_segment();
  return (position * segments(config) + segment) * config.vocab_size + node.symbol.token();
}

// Where each part starts in a row of the table, after the embedding.
struct Columns {
  explicit Columns(const Config& config)
      : query(round_up(config.width, kLanes)),
        key(query + round_up(config.query_width(), kLanes)),
        value(key + round_up(config.key_width(), kLanes)),
        end(value + round_up(config.key_width(), kLanes)) {}
  size_t query, key, value, end;
};

}  // namespace

void Forward::look_up_first_layer(NodeStore& store) {
  const Columns columns(config_);
  operations_.for_each_row(rows(), columns.end, [&](int row) {
    // Neither the table nor the store is likely to be in the nearer caches.
    if (const int ahead = row + kRowsAhead; ahead < rows()) {
      const float* coming = model_.first_layer->row(table_row(config_, rows_[ahead].node));
      const float* target = row_of(store.keys(0), rows_[ahead].id);
      for (size_t at = 0; at < columns.end; at += kLanes) __builtin_prefetch(coming + at);
      for (size_t at = 0; at < columns.end - columns.key; at += kLanes) __builtin_prefetch(target + at, 1);
    }
    const float* entry = model_.first_layer->row(table_row(config_, rows_[row].node));
    std::copy_n(entry, config_.width, residual_.row(row));
    std::copy_n(entry + columns.query, config_.query_width(), queries_.row(row));
    // A node's values follow its keys in the store as they do here.
    std::copy(entry + columns.key, entry + columns.end, row_of(store.keys(0), rows_[row].id));
  });
}

void Forward::tabulate_first_layer(Model& model, Interrupt& interrupt) {
  const Config& config = model.config;
  const Columns columns(config);
  const size_t entries = std::max(config.position_rows, 1) * segments(config) * config.vocab_size;
  if (config.layers == 1 || entries * columns.end * sizeof(float) > kMaxTableBytes) return;

  Table table(columns.end, entries);
  const Layer& layer = model.layers[0];
  Team(model.threads, interrupt).split(entries, model.threads, [&](size_t begin, size_t end, int) {
    Team alone(1, interrupt);
    Forward pass(model, alone);
    for (size_t entry = begin; entry < end;) {
      const size_t first = entry;
      pass.rows_.clear();
      for (; entry < end && pass.rows() < chunk_rows(model); ++entry) {
        const size_t place = entry / config.vocab_size;
        Node& node = pass.rows_.emplace_back().node;
        node.symbol = Symbol::of(int(entry % config.vocab_size), place % segments(config));
        node.position = int(place / segments(config));
      }
      pass.reserve(pass.rows());
      pass.embed();
      for (int row = 0; row < pass.rows(); ++row)
        std::copy_n(pass.residual_.row(row), config.width, table.row(first + row));
      const auto part = [&](size_t column) { return from_column(from_row(table, first), column); };
      pass.operations_.multiply(pass.layer_input(layer.attention_norm), pass.rows(),
                                {{layer.query, part(columns.query)},
                                 {layer.key, part(columns.key)},
                                 {layer.value, part(columns.value)}});
    }
  });
  model.first_layer = std::move(table);
}

}  // namespace toyfast
