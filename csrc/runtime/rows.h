#pragma once

#include <span>
#include <vector>

#include "model/token_tree.h"

namespace toyfast {

// Refuses a row that is longer than the model's context.
void check_length(const Config& config, size_t row, size_t length);

// The sequences of one call, each a prompt and perhaps a response, checked against a model's limits.
class Rows {
 public:
  // A masked token gets no node, so nothing attends to it or pools it, but it uses up its position.
  explicit Rows(const Config& config, std::optional<int> masked_token = {})
      : config_(config), masked_token_(masked_token) {}

  void add(std::span<const int64_t> prompt, std::span<const int64_t> response = {});

  size_t size() const { return prompt_lengths_.size(); }
  Sequence operator[](size_t row) const { return {&symbols_[starts_[row]], starts_[row + 1] - starts_[row]}; }
  int prompt_length(size_t row) const { return prompt_lengths_[row]; }
  int longest() const { return longest_; }

 private:
  void drop_masked_tokens(size_t start);

  const Config& config_;
  const std::optional<int> masked_token_;
  std::vector<Symbol> symbols_;
  std::vector<size_t> starts_ = {0};
  std::vector<int> prompt_lengths_;
  int longest_ = 0;
};

// Rows in lexicographic order, with equal ones in the caller's order.
struct SortedRows {
  explicit SortedRows(const Rows& rows);

  std::vector<uint32_t> order;
  std::vector<int> shared;  // symbols that each has in common with the one before it
};

}  // namespace toyfast
