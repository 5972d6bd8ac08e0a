#include "runtime/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/buffer.h"
#include "support/refusal.h"

namespace toyfast {
namespace {

// Steps and scrambles as SplitMix64 does.
uint64_t mix(uint64_t state, uint64_t value) {
  uint64_t bits = state + (value + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

Refusal overflowed() {
  return Refusal("the model's logits are not finite: its activations overflow float32");
}

}  // namespace

uint64_t prompt_key(uint64_t seed, Sequence prompt) {
  uint64_t key = mix(0, seed);
  for (const Symbol symbol : prompt) key = mix(key, symbol.token());
  return key;
}

double uniform(uint64_t key, uint64_t draw, uint64_t step) {
  return double(mix(mix(key, draw), step) >> 11) * 0x1p-53;
}

Distribution::Distribution(const Kernels& kernels, int vocab_size)
    : kernels_(kernels), vocab_size_(vocab_size) {}

void Distribution::reset(const float* logits) {
  logits_ = logits;
  best_ = kernels_.argmax(logits, vocab_size_);
  if (!std::isfinite(logits[best_])) throw overflowed();
  log_total_.reset();
  ready_to_draw_ = false;
}

float Distribution::logprob(int token) {
  if (!log_total_) {
    weigh(1);
    log_total_ = std::log(cumulative_.back());
    ready_to_draw_ = false;
  }
  return float(double(logits_[token]) - logits_[best_] - *log_total_);
}

int Distribution::draw(const Sampling& sampling, double uniform) {
  if (sampling.is_greedy()) return best_;
  if (!ready_to_draw_) {
    weigh(sampling.temperature);
    truncate(sampling);
    ready_to_draw_ = true;
  }
  double target = std::min(uniform * cumulative_.back(), std::nextafter(cumulative_.back(), 0));
  const int block = int(std::ranges::upper_bound(cumulative_, target) - cumulative_.begin());
  if (block > 0) target -= cumulative_[block - 1];
  // If rounding leaves a little of the target over, the block's last possible token takes it.
  int chosen = best_;
  for (int token = block * kLanes; token < (block + 1) * kLanes && target >= 0; ++token) {
    if (weights_[token] > 0) chosen = token;
    target -= weights_[token];
  }
  return chosen;
}

void Distribution::weigh(double temperature) {
  weights_.resize(round_up(vocab_size_, kLanes));
  kernels_.exponentiate(logits_, vocab_size_, logits_[best_], float(1 / temperature), weights_.data());
  accumulate();
  if (!std::isfinite(cumulative_.back())) throw overflowed();
}

void Distribution::accumulate() {
  const size_t blocks = weights_.size() / kLanes;
  block_sums_.resize(blocks);
  cumulative_.resize(blocks);
  kernels_.sum_blocks(weights_.data(), int(blocks), block_sums_.data());
  double total = 0;
  for (size_t block = 0; block < blocks; ++block) cumulative_[block] = total += block_sums_[block];
}

void Distribution::truncate(const Sampling& sampling) {
  if (sampling.top_k > 0 && sampling.top_k < vocab_size_) {
    keep_best(sampling.top_k, std::numeric_limits<float>::infinity());
  }
  if (sampling.top_p < 1) keep_best(vocab_size_, float(sampling.top_p * cumulative_.back()));
}

// Keeps tokens, likeliest first, until there are `most_tokens` or their weights reach `most_weight`.
// Bisection narrows down the weight at which that happens, and only the few tokens near it are sorted.
void Distribution::keep_best(int most_tokens, float most_weight) {
  constexpr int kFewEnoughToSort = 12;
  const auto is_full = [&](Tally tally) { return tally.count >= most_tokens || tally.sum >= most_weight; };
  // Positive floats are in the order of their bits.
  // Weights from `high` up are kept, and those below `low` dropped.
  uint32_t low = std::bit_cast<uint32_t>(0x1p-63f), high = std::bit_cast<uint32_t>(1.0f) + 1;
  Tally kept{0, 0};
  for (int not_dropped = vocab_size_; not_dropped - kept.count > kFewEnoughToSort && high - low > 1;) {
    const uint32_t middle = low + (high - low) / 2;
    const Tally tally = kernels_.tally_from(weights_.data(), vocab_size_, std::bit_cast<float>(middle));
    if (is_full(tally)) {
      low = middle;
      not_dropped = tally.count;
    } else {
      high = middle;
      kept = tally;
    }
  }

  for (float& weight : weights_) weight = weight >= std::bit_cast<float>(low) ? weight : 0;
  borderline_.clear();
  for (int token = 0; token < vocab_size_; ++token) {
    if (std::bit_cast<uint32_t>(weights_[token]) - low < high - low) borderline_.push_back(token);
  }
  std::ranges::sort(borderline_, {}, [&](int token) { return std::pair(-logits_[token], token); });
  for (const int token : borderline_) {
    if (kept.count > 0 && is_full(kept)) weights_[token] = 0;
    kept = {kept.count + 1, kept.sum + weights_[token]};
  }
  accumulate();
}

}  // namespace toyfast
