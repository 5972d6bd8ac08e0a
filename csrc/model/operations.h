#pragma once

#include <initializer_list>
#include <vector>

#include "model/attention_plan.h"
#include "model/model.h"
#include "support/team.h"

namespace toyfast {

// output = activation(linear(input) [+ output]) [* multiplier]
struct Product {
  const Linear& linear;
  RowSet output;
  Activation activation = Activation::kNone;
  bool add_to_output = false;
  const Table* multiplier = nullptr;
};

// The kernels, applied to the first rows of tables and shared among a team's threads where that pays.
class Operations {
 public:
  Operations(const Model& model, Team& team);

  // A product's multiplier may be the output of an earlier one of the same width.
  void multiply(RowSet input, int rows, std::initializer_list<Product> products);
  void normalize(const Norm& norm, const Table& input, int rows, const Table& output);
  void normalize_heads(const Norm& norm, float* heads, int count) const;
  void attend(const AttentionPlan& plan, const Table& queries, RowSet keys, RowSet values,
              const Table& output);

  // Calls work(row) for each row. `floats` is about how many it touches for one.
  template <class Work>
  void for_each_row(int rows, size_t floats, const Work& work) {
    team_.split(rows, pieces_for(rows * floats * kStreamingCost), [&](size_t begin, size_t end, int) {
      for (size_t row = begin; row < end; ++row) work(int(row));
    });
  }

 private:
  // Touching a float outside a matmul takes about as long as this many multiply-adds inside one.
  static constexpr size_t kStreamingCost = 16;

  size_t pieces_for(size_t multiply_adds) const;
  Normalize describe(const Norm& norm, const float* input, float* output, size_t stride, int rows) const;

  const Model& model_;
  Team& team_;
  const bool widen_once_;
  std::vector<Buffer> scratch_;  // one for each thread
};

}  // namespace toyfast
