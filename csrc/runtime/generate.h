#pragma once

#include <vector>

#include "model/model.h"
#include "runtime/rows.h"
#include "runtime/sampler.h"

namespace toyfast {

struct GenerateOptions {
  int max_new_tokens = 0;
  Sampling sampling;
  int draws = 1;  // for each prompt
  uint64_t seed = 0, first_draw = 0;
  std::vector<int> stop;
  bool logprobs = false;
};

struct Completion {
  std::vector<int32_t> tokens;
  std::vector<float> logprobs;
  bool stopped = false;  // by a stop token, and not by a limit
};

// Completion i * draws + k is draw k of prompt i.
std::vector<Completion> generate(const Model& model, const Rows& prompts, const GenerateOptions& options,
                                 Interrupt& interrupt);

}  // namespace toyfast
