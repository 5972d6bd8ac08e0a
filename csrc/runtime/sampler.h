#pragma once

#include <cstdint>
#include <vector>

#include "model/token_tree.h"

namespace toyfast {

struct Sampling {
  double temperature = 0;
  int top_k = 0;  // 0, or the vocabulary's size or more, keeps every token
  double top_p = 1;

  // Below this, logits that differ at all differ by more than a float's range.
  bool is_greedy() const { return temperature < 1e-9 || top_k == 1; }
};

// The key of a prompt's random numbers.
uint64_t prompt_key(uint64_t seed, Sequence prompt);
// A number in [0, 1) that depends on nothing but its arguments.
double uniform(uint64_t key, uint64_t draw, uint64_t step);

// The distribution of the token after one node.
class Distribution {
 public:
  Distribution(const Kernels& kernels, int vocab_size);

  // `logits` must stay valid while this is used.
  void reset(const float* logits);
  // The model's own log-probability: before temperature, top-k and top-p.
  float logprob(int token);
  // Inverts the cumulative distribution, so models that nearly agree mostly draw the same token.
  int draw(const Sampling& sampling, double uniform);

 private:
  void weigh(double temperature);
  void accumulate();
  void truncate(const Sampling& sampling);
  void keep_best(int most_tokens, float most_weight);

  const Kernels& kernels_;
  const int vocab_size_;
  const float* logits_ = nullptr;
  int best_ = 0;
  std::optional<double> log_total_;
  bool ready_to_draw_ = false;
  std::vector<float> weights_;      // [vocab_size, padded to kLanes]
  std::vector<float> block_sums_;   // of each kLanes weights
  std::vector<double> cumulative_;  // of block_sums_
  std::vector<int> borderline_;
};

}  // namespace toyfast
