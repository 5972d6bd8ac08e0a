// Passes over given sequences. Each writes into memory that the caller has sized.
#pragma once

#include <span>

#include "model/model.h"
#include "runtime/rows.h"

namespace toyfast {

// scores: [rows, outputs]
void score(const Model& model, const Rows& rows, Interrupt& interrupt, float* scores);
// targets[row]: [response length]
void logprobs(const Model& model, const Rows& rows, Interrupt& interrupt, std::span<float* const> targets);
// targets[row]: [length, outputs]
void logits(const Model& model, const Rows& rows, Interrupt& interrupt, std::span<float* const> targets);
// targets[row]: [layers + 1, length, width]
void activations(const Model& model, const Rows& rows, Interrupt& interrupt, std::span<float* const> targets);
// The final norm and the head. residuals: [count, width]; outputs: [count, outputs]
void read_out(const Model& model, const float* residuals, size_t count, Interrupt& interrupt, float* outputs);

}  // namespace toyfast
