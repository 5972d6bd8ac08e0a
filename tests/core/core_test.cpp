// Runs the core without Python, for emulators and ThreadSanitizer. On each instruction set, threads must
// change no bit; those with fused multiply-add must agree to the bit, and the generic build nearly so. Prints
// the instruction sets and a digest of the results, for comparison with other machines.
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <future>
#include <random>

#include "kernels/dispatch.h"
#include "model/forward.h"
#include "runtime/evaluate.h"
#include "runtime/generate.h"

namespace toyfast {
namespace {

// Random weights for a Config. They are exact in every type, and the same on every machine.
class RandomWeights {
 public:
  RandomWeights(const Config& config, WeightType type) : type_(type) {
    add_matrix("token_embedding.weight", config.vocab_size, config.width);
    if (config.position_rows) add_matrix("position_embedding.weight", config.position_rows, config.width);
    if (config.rotary_dim) add_vector("rotary_frequencies", config.rotary_dim / 2, 0.5f);
    for (int index = 0; index < config.layers; ++index) {
      const std::string layer = "layers." + std::to_string(index) + ".";
      add_norm(layer + "attention_norm", config.width);
      add_linear(layer + "query", config.query_width(), config.width);
      add_linear(layer + "key", config.key_width(), config.width);
      add_linear(layer + "value", config.key_width(), config.width);
      add_norm(layer + "query_norm", config.head_dim);
      add_norm(layer + "key_norm", config.head_dim);
      add_linear(layer + "attention_output", config.width, config.query_width());
      add_norm(layer + "mlp_norm", config.width);
      add_linear(layer + "gate", config.mlp_width, config.width);
      add_linear(layer + "up", config.mlp_width, config.width);
      add_linear(layer + "down", config.width, config.mlp_width);
    }
    add_norm("final_norm", config.width);
    add_linear("output", config.outputs, config.width);
    // Ballast makes the model count as large, so that its weights stay 16-bit, without slowing an emulator.
    static const uint16_t zero = 0;
    if (type != WeightType::kFloat32) tensors.matrices["ballast"] = {&zero, type, 2048, 2048, 0, 0};
  }

  Model::Tensors tensors;

 private:
  void add_vector(const std::string& name, int size, float centre) {
    std::vector<float>& values = floats_.emplace_back(size);
    for (float& value : values) value = centre + (int(random_() % 255) - 127) / 1024.0f;
    tensors.vectors[name] = {values.data(), WeightType::kFloat32, 1, size, 0, 4};
  }

  // Values of either sign from 1/32 to 1/8. A small model widens bfloat16 to float32 as it loads.
  void add_matrix(const std::string& name, int rows, int columns) {
    const bool is_half = type_ == WeightType::kFloat16;
    std::vector<uint16_t>& values = shorts_.emplace_back(size_t(rows) * columns);
    for (uint16_t& value : values)
      value = is_half ? 0x2800 | (random_() & 0x87ff) : 0x3d00 | (random_() & 0x80ff);
    const WeightType type = is_half ? WeightType::kFloat16 : WeightType::kBfloat16;
    tensors.matrices[name] = {values.data(), type, rows, columns, 2 * columns, 2};
  }

  void add_linear(const std::string& name, int outputs, int inputs) {
    add_matrix(name + ".weight", outputs, inputs);
    add_vector(name + ".bias", outputs, 0);
  }

  void add_norm(const std::string& name, int size) {
    add_vector(name + ".weight", size, 1);
    add_vector(name + ".bias", size, 0);
  }

  WeightType type_;
  std::mt19937 random_;
  std::deque<std::vector<float>> floats_;
  std::deque<std::vector<uint16_t>> shorts_;
};

struct Variant {
  Config config;
  WeightType type;
  int rows;
};

std::vector<Variant> variants() {
  Config gpt;
  gpt.vocab_size = gpt.outputs = 53;
  gpt.context = gpt.position_rows = 80;
  gpt.layers = 2;
  gpt.width = 27;
  gpt.heads = gpt.kv_heads = 4;
  gpt.head_dim = 6;
  gpt.mlp_width = 70;
  gpt.query_scale = 0.75f;

  Config llama = gpt;
  llama.width = 64;
  llama.kv_heads = 1;
  llama.head_dim = 32;
  llama.position_rows = 0;
  llama.rotary_dim = 20;
  llama.gated = llama.qk_norm = true;
  llama.norm = NormKind::kRms;
  llama.activation = Activation::kSilu;

  Config encoder = gpt;
  encoder.outputs = 2;
  encoder.causal = false;
  encoder.pooling = Pooling::kMean;
  encoder.norm_placement = NormPlacement::kPost;
  encoder.mlp_width = kMaxBlockInputs + 9;
  encoder.activation = Activation::kGelu;

  Config folded = gpt;
  folded.outputs = 2;
  folded.width = 32;
  folded.heads = folded.kv_heads = 2;
  folded.head_dim = 16;
  folded.pooling = Pooling::kLast;
  folded.norm_placement = NormPlacement::kParallel;
  folded.activation = Activation::kTanh;

  Config screened = gpt;
  screened.vocab_size = screened.outputs = 4100;
  screened.layers = 1;
  screened.width = 33;

  return {{gpt, WeightType::kFloat32, 6},
          {screened, WeightType::kFloat16, 4},
          {llama, WeightType::kBfloat16, 6},
          {encoder, WeightType::kFloat16, 6},
          {folded, WeightType::kFloat32, 150}};
}

struct Outcome {
  std::vector<float> values;  // scores or logits
  std::vector<float> draws;   // sampled tokens and their log-probabilities
  bool operator==(const Outcome&) const = default;
};

void run_variant(const Variant& variant, const Kernels& kernels, int threads, Outcome& outcome) {
  const Config& config = variant.config;
  Interrupt interrupt;
  Model model(config, RandomWeights(config, variant.type).tensors, kernels, threads, interrupt);
  Forward::tabulate_first_layer(model, interrupt);

  std::mt19937 random;
  Rows rows(model.config);
  size_t tokens = 0;
  for (int row = 0; row < variant.rows; ++row) {
    std::vector<int64_t> ids(row == 0 ? 70 : 1 + random() % 16);
    for (size_t at = 0; at < ids.size(); ++at) ids[at] = random() % (at < 2 ? 2 : config.vocab_size);
    rows.add(ids);
    tokens += ids.size();
  }
  const size_t start = outcome.values.size();
  outcome.values.resize(start + (config.pooling == Pooling::kNone ? tokens : rows.size()) * config.outputs);
  if (config.pooling != Pooling::kNone) return score(model, rows, interrupt, &outcome.values[start]);

  std::vector<float*> targets = {&outcome.values[start]};
  for (size_t row = 1; row < rows.size(); ++row)
    targets.push_back(targets.back() + rows[row - 1].size() * config.outputs);
  logits(model, rows, interrupt, targets);
  const GenerateOptions sampled{4, {0.8, 30, 0.9}, 3, 1, 0, {5}, true}, greedy{4, {}, 1, 0, 0, {5}, false};
  for (const GenerateOptions& options : {sampled, greedy}) {
    for (const Completion& completion : generate(model, rows, options, interrupt)) {
      outcome.draws.insert(outcome.draws.end(), completion.tokens.begin(), completion.tokens.end());
      outcome.draws.insert(outcome.draws.end(), completion.logprobs.begin(), completion.logprobs.end());
    }
  }
}

Outcome run_all(const Kernels* kernels, int threads) {
  Outcome outcome;
  for (const Variant& variant : variants()) run_variant(variant, *kernels, threads, outcome);
  return outcome;
}

void expect(bool holds, const std::string& isa, const char* failure) {
  if (holds) return;
  std::fprintf(stderr, "%s: %s\n", isa.c_str(), failure);
  std::exit(1);
}

}  // namespace
}  // namespace toyfast

int main() {
  using namespace toyfast;
  std::optional<Outcome> first;
  std::string names;
  for (const Isa& isa : available_isas()) {
    // Two callers at once, so that pools are leased and given back from different threads.
    auto threaded = std::async(std::launch::async, run_all, isa.kernels, 3);
    const Outcome outcome = run_all(isa.kernels, isa.name == "generic" ? 2 : 1);
    expect(threaded.get() == outcome, isa.name, "threads changed the results");
    if (!first) first = outcome;
    for (size_t i = 0; i < outcome.values.size(); ++i) {
      expect(std::abs(outcome.values[i] - first->values[i]) < 1e-4f, isa.name, "a result is far off");
    }
    expect(isa.name == "generic" || outcome == *first, isa.name,
           "the bits differ from the first instruction set's");
    names += names.empty() ? isa.name : "," + isa.name;
  }
  uint64_t digest = 0;
  for (const auto* values : {&first->values, &first->draws}) {
    for (const float value : *values) digest = (digest ^ std::bit_cast<uint32_t>(value)) * 0x100000001b3;
  }
  std::printf("%s %016llx\n", names.c_str(), static_cast<unsigned long long>(digest));
}
