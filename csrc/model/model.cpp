#include "model/model.h"

#include <cmath>
#include <utility>

#include "support/refusal.h"

namespace toyfast {
namespace {

// Up to here, 16-bit weights are also widened at load, since they come from cache and not from memory.
constexpr size_t kSmallParameters = 3'000'000;

Refusal not_finite(const std::string& name) {
  return Refusal("tensor ", name, " holds NaN or infinity; training probably diverged, or a cast overflowed");
}

}  // namespace

// Finds tensors by name and shape, and gives each matrix its place in the model's memory.
class Model::Loader {
 public:
  Loader(Model& model, const Tensors& tensors) : model_(model), tensors_(tensors) {
    size_t parameters = 0;
    for (const auto& [name, source] : tensors.matrices) {
      const bool is_table =
          name.ends_with("embedding.weight") && !(model.config.tied && name.starts_with("token"));
      if (!is_table) parameters += size_t(source.rows) * source.columns;
    }
    model.is_small_ = parameters <= kSmallParameters;
    for (const auto& [name, source] : tensors.matrices)
      model.weight_bytes_ += storage(source, kLanes).bytes_for(source);
    next_ = model.memory_.emplace_back(model.weight_bytes_ / sizeof(float)).data();
  }

  Matrix matrix(const std::string& name, int outputs, int inputs, int lanes = kLanes) {
    const auto found = tensors_.matrices.find(name);
    if (found == tensors_.matrices.end() || found->second.rows != outputs ||
        found->second.columns != inputs) {
      throw Refusal("expected a tensor ", name, " of shape (", outputs, ", ", inputs, ")");
    }
    float* const memory = next_;
    next_ += floats_for(found->second, lanes);
    return model_.matrices[name] = place(name, found->second, lanes, memory);
  }

  Matrix table(const std::string& name, int rows, int columns) { return matrix(name, rows, columns, 1); }

  // A copy of some rows of a matrix that has been found, or their transpose.
  Matrix part_of(const std::string& name, int first_row, int rows, bool transposed) {
    TensorView part = tensors_.matrices.at(name);
    part.data = static_cast<const char*>(part.data) + first_row * part.row_stride;
    part.rows = rows;
    if (transposed)
      part = {part.data, part.type, part.columns, part.rows, part.column_stride, part.row_stride};
    return place(name, part, kLanes, model_.memory_.emplace_back(floats_for(part, kLanes)).data());
  }

  const float* vector(const std::string& name, int size) {
    const auto found = tensors_.vectors.find(name);
    if (found == tensors_.vectors.end() || found->second.columns != size) {
      throw Refusal("expected a tensor ", name, " of shape (", size, ",)");
    }
    std::vector<float>& values =
        (model_.vectors[name] = {std::vector<float>(round_up(size, kLanes)), size}).padded;
    for (int i = 0; i < size; ++i) {
      if (!std::isfinite(values[i] = read_element(found->second, 0, i))) throw not_finite(name);
    }
    return values.data();
  }

  Linear linear(const std::string& name, int outputs, int inputs) {
    return {matrix(name + ".weight", outputs, inputs), vector(name + ".bias", outputs), {}};
  }

  Norm norm(const std::string& name, int size) {
    return {vector(name + ".weight", size), vector(name + ".bias", size), size};
  }

  void pack_matrices(Team& team) {
    team.split(placed_.size(), placed_.size(), [&](size_t begin, size_t end, int) {
      for (size_t i = begin; i < end; ++i) {
        team.interrupt().check();
        placed_[i].is_finite = placed_[i].matrix.pack(placed_[i].source);
      }
    });
    for (const Placed& placed : placed_) {
      if (!placed.is_finite) throw not_finite(placed.name);
    }
  }

 private:
  struct Placed {
    std::string name;
    TensorView source;
    Matrix matrix;
    bool is_finite;
  };

  Storage storage(const TensorView& source, int lanes) const {
    const bool widen = model_.is_small_ && size_t(source.rows) * source.columns <= kSmallParameters;
    return {widen ? WeightType::kFloat32 : source.type, lanes == 1 ? 1 : run_strips(source), lanes};
  }

  // A run that ends in half a panel is a little slower to multiply, but shares out large weights more evenly.
  int run_strips(const TensorView& source) const {
    const int share = ceil_div(ceil_div(source.rows, kLanes), model_.threads);
    return std::max(kPanelStrips, round_up(share, model_.is_small_ ? kPanelStrips : kPanelStrips / 2));
  }

  size_t floats_for(const TensorView& source, int lanes) const {
    return storage(source, lanes).bytes_for(source) / sizeof(float);
  }

  Matrix place(const std::string& name, const TensorView& source, int lanes, float* memory) {
    placed_.push_back({name, source, Matrix(source, storage(source, lanes), memory), false});
    return placed_.back().matrix;
  }

  Model& model_;
  const Tensors& tensors_;
  float* next_;
  std::vector<Placed> placed_;
};

Model::Model(Config settings, const Tensors& tensors, const Kernels& isa, int thread_count,
             Interrupt& interrupt)
    : config(std::move(settings)), kernels(isa), threads(thread_count) {
  if (threads < 1 || threads > 1024) throw Refusal("expected 1 to 1024 threads, got ", threads);
  Loader loader(*this, tensors);
  connect(loader);
  fold_last_attention(loader);
  link_weights();
  Team team(threads, interrupt);
  loader.pack_matrices(team);
  if (!config.is_judge() && Screen::pays_for(head.back().weight, kernels)) {
    screen.emplace(head.back().weight, head.back().bias, kernels, team);
  }
}

void Model::expect_language_model() const {
  if (config.is_judge()) throw Refusal("expected a language model, got a judge");
}

void Model::connect(Loader& loader) {
  const int width = config.width;
  token_embedding =
      loader.matrix("token_embedding.weight", config.vocab_size, width, config.tied ? kLanes : 1);
  if (config.position_rows) {
    position_embedding = loader.table("position_embedding.weight", config.position_rows, width);
  }
  if (config.segment_embedding) segment_embedding = loader.table("segment_embedding.weight", 2, width);
  if (config.embedding_norm) embedding_norm = loader.norm("embedding_norm", width);
  if (config.rotary_dim) rotary_frequencies = loader.vector("rotary_frequencies", config.rotary_dim / 2);

  for (int index = 0; index < config.layers; ++index) {
    const std::string prefix = "layers." + std::to_string(index) + ".";
    Layer& layer = layers.emplace_back();
    layer.attention_norm = loader.norm(prefix + "attention_norm", width);
    layer.query = loader.linear(prefix + "query", config.query_width(), width);
    layer.key = loader.linear(prefix + "key", config.key_width(), width);
    layer.value = loader.linear(prefix + "value", config.key_width(), width);
    if (config.qk_norm) {
      layer.query_norm = loader.norm(prefix + "query_norm", config.head_dim);
      layer.key_norm = loader.norm(prefix + "key_norm", config.head_dim);
    }
    layer.attention_output = loader.linear(prefix + "attention_output", width, config.query_width());
    layer.mlp_norm = loader.norm(prefix + "mlp_norm", width);
    if (config.gated) layer.gate = loader.linear(prefix + "gate", config.mlp_width, width);
    layer.up = loader.linear(prefix + "up", config.mlp_width, width);
    layer.down = loader.linear(prefix + "down", width, config.mlp_width);
  }

  if (config.final_norm) final_norm = loader.norm("final_norm", width);
  if (config.head_norm) head_norm = loader.norm("head_norm", width);
  int inputs = config.pooled_width();
  for (const int outputs : config.head_widths) {
    head.push_back(loader.linear("head." + std::to_string(head.size()), outputs, inputs));
    inputs = outputs;
  }
  const Matrix output =
      config.tied ? token_embedding : loader.matrix("output.weight", config.outputs, inputs);
  head.push_back({output, loader.vector("output.bias", config.outputs), {}});
}

void Model::fold_last_attention(Loader& loader) {
  const bool reads_one_node = config.pools_only(Pooling::kLast) || config.pools_only(Pooling::kFirst);
  const bool keys_are_linear = !config.rotary_dim && !config.qk_norm;
  const bool heads_are_plain = config.kv_heads == config.heads && config.key_width() == config.width;
  if (!reads_one_node || !keys_are_linear || !heads_are_plain || config.head_dim % kLanes) return;

  const std::string prefix = "layers." + std::to_string(config.layers - 1) + ".";
  zeros_.resize(config.width);
  for (int first = 0; first < config.width; first += config.head_dim) {
    const Matrix key = loader.part_of(prefix + "key.weight", first, config.head_dim, true);
    const Matrix value = loader.part_of(prefix + "value.weight", first, config.head_dim, false);
    folded_heads.push_back({{key, zeros_.data(), key}, {value, layers.back().value.bias + first, value}});
  }
}

void Model::link_weights() {
  std::vector<Linear*> order;
  for (Layer& layer : layers) {
    order.insert(order.end(), {&layer.query, &layer.key, &layer.value, &layer.attention_output});
    if (config.gated) order.push_back(&layer.gate);
    order.insert(order.end(), {&layer.up, &layer.down});
  }
  for (Linear& layer : head) order.push_back(&layer);
  for (size_t i = 0; i < order.size(); ++i) {
    const Matrix &own = order[i]->weight, &next = order[(i + 1) % order.size()]->weight;
    order[i]->next = next.packed().type == own.packed().type ? next : own;
  }
}

}  // namespace toyfast
