// Finds the largest output of a wide head without computing the others. The answer is the exact head's own.
//
// An 8-bit copy of the weights gives a proven upper bound on the outputs of each strip, from a fraction of
// the bytes and with half the instructions. Only strips whose bound reaches the best exact output are
// computed.
#pragma once

#include <span>
#include <vector>

#include "model/matrix.h"
#include "support/buffer.h"
#include "support/team.h"

namespace toyfast {

class Screen {
 public:
  // Whether a screen would be faster than this matrix.
  static bool pays_for(const Matrix& weight, const Kernels& kernels);
  Screen(const Matrix& weight, const float* bias, const Kernels& kernels, Team& team);

  // The working memory of one stream.
  class Search;

 private:
  const Matrix weight_;
  const float* const bias_;
  const Kernels& kernels_;
  const int padded_strips_;  // to whole panels
  Buffer codes_;
  std::vector<float> scales_, raised_bias_;
  CodedWeights coded_;
  float largest_term_;  // no weight or bias is larger
};

class Screen::Search {
 public:
  Search(const Screen& screen, Team& team);

  // best[row] becomes the first place of that row's largest output. Returns false, with `best` unfinished, if
  // the inputs are too large to bound, or the bounds rule out too little to save time.
  bool find_best(const Table& input, std::span<int> best);

 private:
  bool encode_row(const float* input, size_t row);
  int best_of_row(const float* input, const float* bounds, float* outputs);

  const Screen& screen_;
  Team& team_;
  std::vector<int16_t> codes_;  // [rows, 2 * pairs]
  std::vector<RowCoding> codings_;
  Table bounds_;   // [rows, strips]
  Table outputs_;  // [threads, outputs], written only where a strip is computed
  // How many more strips may be computed before the screen has cost more than it saved.
  std::atomic<int64_t> credit_ = 0;
};

}  // namespace toyfast
