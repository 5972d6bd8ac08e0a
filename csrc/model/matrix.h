#pragma once

#include <cstddef>

#include "kernels/kernels.h"

namespace toyfast {

// A caller's [rows, columns] array. A vector is one row.
struct TensorView {
  const void* data;
  WeightType type;
  int rows, columns;
  ptrdiff_t row_stride, column_stride;  // in bytes
};

// How a Matrix will be stored.
struct Storage {
  WeightType type;  // the source's own, or float32
  int run_strips;   // see PackedWeights
  int lanes;        // kLanes; or 1 for a table that is only looked up, whose rows are better kept whole

  size_t bytes_for(const TensorView& source) const;
};

// A weight matrix [outputs, inputs], laid out as PackedWeights describes.
class Matrix {
 public:
  Matrix() = default;
  // Describes `source` as it will lie in `memory`.
  Matrix(const TensorView& source, Storage storage, void* memory);

  // Copies `source` into place. Returns whether every value is finite.
  bool pack(const TensorView& source) const;

  const PackedWeights& packed() const { return packed_; }
  int outputs() const { return outputs_; }
  int inputs() const { return packed_.inputs; }
  void read_row(int output, float* target) const;

 private:
  template <class Element, class Convert>
  bool pack_as(const TensorView& source, Element* memory, Element exponent_mask, Convert convert) const;

  PackedWeights packed_{};
  int outputs_ = 0, lanes_ = kLanes;
};

// One element of a caller's array, as a float.
float read_element(const TensorView& source, int row, int column);

}  // namespace toyfast
