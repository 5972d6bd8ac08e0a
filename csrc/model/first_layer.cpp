// The first layer's query, key and value depend only on a node's token, segment and position. Where those
// have few combinations, a table of them all saves a matmul in every pass.
#include <algorithm>

#include "model/forward.h"

namespace toyfast {
namespace {

constexpr size_t kMaxTableBytes = 16 << 20;

size_t segments(const Config& config) { return config.segment_embedding ? 2 : 1; }

size_t table_row(const Config& config, const Node& node) {
  const size_t position = config.position_rows ? node.position : 0;
  const size_t segment = config.segment_embedding && node.symbol.second_segment();
  return (position * segments(config) + segment) * config.vocab_size + node.symbol.token();
}

}  // namespace

template <class Copy>
void Forward::for_each_first_layer_part(const Table& table, const Copy& copy) {
  const std::pair<const Table*, int> parts[] = {{&residual_, config_.width},
                                                {&queries_, config_.query_width()},
                                                {&keys_, config_.key_width()},
                                                {&values_, config_.key_width()}};
  for (int row = 0; row < rows(); ++row) {
    float* entry = table.row(table_row(config_, rows_[row].node));
    for (const auto& [part, size] : parts) {
      copy(entry, part->row(row), size);
      entry += size;
    }
  }
}

void Forward::look_up_first_layer() {
  for_each_first_layer_part(*model_.first_layer,
                            [](const float* entry, float* row, int size) { std::copy_n(entry, size, row); });
}

void Forward::tabulate_first_layer(Model& model, Interrupt& interrupt) {
  const Config& config = model.config;
  const size_t columns = config.width + config.query_width() + 2 * config.key_width();
  const size_t entries = std::max(config.position_rows, 1) * segments(config) * config.vocab_size;
  if (config.layers == 1 || entries * columns * sizeof(float) > kMaxTableBytes) return;

  Table table(columns, entries);
  const Layer& layer = model.layers[0];
  Team(model.threads, interrupt).split(entries, model.threads, [&](size_t begin, size_t end, int) {
    Team alone(1, interrupt);
    Forward pass(model, alone);
    for (size_t entry = begin; entry < end;) {
      pass.rows_.clear();
      for (; entry < end && pass.rows() < chunk_rows(model); ++entry) {
        const size_t place = entry / config.vocab_size;
        Node& node = pass.rows_.emplace_back().node;
        node.symbol = Symbol::of(int(entry % config.vocab_size), place % segments(config));
        node.position = int(place / segments(config));
      }
      pass.reserve(pass.rows());
      pass.embed();
      pass.operations_.multiply(
          pass.layer_input(layer.attention_norm), pass.rows(),
          {{layer.query, pass.queries_}, {layer.key, pass.keys_}, {layer.value, pass.values_}});
      pass.for_each_first_layer_part(
          table, [](float* target, const float* row, int size) { std::copy_n(row, size, target); });
    }
  });
  model.first_layer = std::move(table);
}

}  // namespace toyfast
