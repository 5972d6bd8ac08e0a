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

Model::Model(Config settings, const Tensors& tensors, const Kernels& isa, int thread_count,
             Interrupt& interrupt)
    : config(std::move(settings)), kernels(isa), threads(thread_count) {
  if (threads < 1 || threads > 1024) throw Refusal("expected 1 to 1024 threads, got ", threads);
  pack(tensors, interrupt);
  connect();
}

void Model::pack(const Tensors& tensors, Interrupt& interrupt) {
  for (const auto& [name, source] : tensors.vectors) {
    Vector& vector = vectors[name] = {std::vector<float>(round_up(source.columns, kLanes)), source.columns};
    for (int i = 0; i < vector.size; ++i) {
      if (!std::isfinite(vector.padded[i] = read_element(source, 0, i))) throw not_finite(name);
    }
  }

  size_t parameters = 0;
  for (const auto& [name, source] : tensors.matrices) parameters += size_t(source.rows) * source.columns;
  is_small_ = parameters <= kSmallParameters;

  struct Placement {
    const std::string& name;
    const TensorView& source;
    Matrix& matrix;
    size_t offset;
    bool finite;
  };
  std::vector<Placement> placements;
  for (const auto& [name, source] : tensors.matrices) {
    Matrix& matrix = matrices[name] = Matrix(source, is_small_ ? WeightType::kFloat32 : source.type);
    placements.push_back({name, source, matrix, weight_bytes_ / sizeof(float), false});
    weight_bytes_ += round_up(matrix.bytes(), 64);
  }
  memory_ = Buffer(weight_bytes_ / sizeof(float));
  Team(threads, interrupt).split(placements.size(), placements.size(), [&](size_t begin, size_t end, int) {
    for (size_t i = begin; i < end; ++i) {
      interrupt.check();
      Placement& placement = placements[i];
      placement.finite = placement.matrix.pack(placement.source, memory_.data() + placement.offset);
    }
  });
  for (const Placement& placement : placements) {
    if (!placement.finite) throw not_finite(placement.name);
  }
}

void Model::connect() {
  const int width = config.width;
  token_embedding = find_matrix("token_embedding.weight", config.vocab_size, width);
  if (config.position_rows) {
    position_embedding = find_matrix("position_embedding.weight", config.position_rows, width);
  }
  if (config.segment_embedding) segment_embedding = find_matrix("segment_embedding.weight", 2, width);
  if (config.embedding_norm) embedding_norm = find_norm("embedding_norm", width);
  if (config.rotary_dim) rotary_frequencies = find_vector("rotary_frequencies", config.rotary_dim / 2);

  for (int index = 0; index < config.layers; ++index) {
    const std::string prefix = "layers." + std::to_string(index) + ".";
    Layer& layer = layers.emplace_back();
    layer.attention_norm = find_norm(prefix + "attention_norm", width);
    layer.query = find_linear(prefix + "query", config.query_width(), width);
    layer.key = find_linear(prefix + "key", config.key_width(), width);
    layer.value = find_linear(prefix + "value", config.key_width(), width);
    if (config.qk_norm) {
      layer.query_norm = find_norm(prefix + "query_norm", config.head_dim);
      layer.key_norm = find_norm(prefix + "key_norm", config.head_dim);
    }
    layer.attention_output = find_linear(prefix + "attention_output", width, config.query_width());
    layer.mlp_norm = find_norm(prefix + "mlp_norm", width);
    if (config.gated) layer.gate = find_linear(prefix + "gate", config.mlp_width, width);
    layer.up = find_linear(prefix + "up", config.mlp_width, width);
    layer.down = find_linear(prefix + "down", width, config.mlp_width);
  }

  if (config.final_norm) final_norm = find_norm("final_norm", width);
  if (config.head_norm) head_norm = find_norm("head_norm", width);
  int inputs = width;
  for (const int outputs : config.head_widths) {
    head.push_back(find_linear("head." + std::to_string(head.size()), outputs, inputs));
    inputs = outputs;
  }
  head.push_back(
      {find_matrix(config.tied ? "token_embedding.weight" : "output.weight", config.outputs, inputs),
       find_vector("output.bias", config.outputs)});
}

const Matrix& Model::find_matrix(const std::string& name, int outputs, int inputs) const {
  const auto found = matrices.find(name);
  if (found == matrices.end() || found->second.outputs() != outputs || found->second.inputs() != inputs) {
    throw Refusal("expected a tensor ", name, " of shape (", outputs, ", ", inputs, ")");
  }
  return found->second;
}

const float* Model::find_vector(const std::string& name, int size) const {
  const auto found = vectors.find(name);
  if (found == vectors.end() || found->second.size != size) {
    throw Refusal("expected a tensor ", name, " of shape (", size, ",)");
  }
  return found->second.padded.data();
}

Linear Model::find_linear(const std::string& name, int outputs, int inputs) const {
  return {find_matrix(name + ".weight", outputs, inputs), find_vector(name + ".bias", outputs)};
}

Norm Model::find_norm(const std::string& name, int size) const {
  return {find_vector(name + ".weight", size), find_vector(name + ".bias", size), size};
}

}  // namespace toyfast
