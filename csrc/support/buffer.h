#pragma once

#include <cstddef>
#include <memory>

#include "kernels/kernels.h"

namespace toyfast {

template <class Number>
constexpr Number ceil_div(Number value, std::type_identity_t<Number> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class Number>
constexpr Number round_up(Number value, std::type_identity_t<Number> multiple) {
  return ceil_div(value, multiple) * multiple;
}

// The system clears each fresh page, which can take a tenth of a call. A large buffer that every call needs
// may take over the pages of an earlier one instead.
enum class Pages { kFresh, kReused };

// Uninitialised floats, aligned to a cache line. Pages cost nothing until they are touched.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t count, Pages pages = Pages::kFresh);
  Buffer(Buffer&&) = default;
  Buffer& operator=(Buffer&&) = default;

  float* data() const { return data_.get(); }
  // Makes room for `count` floats. What was there may be lost.
  float* reserve(size_t count);

 private:
  std::shared_ptr<float> data_;
  size_t count_ = 0;
};

// Rows of floats in a Buffer, each padded to whole cache lines.
class Table {
 public:
  Table() = default;
  explicit Table(size_t columns, size_t rows = 0, Pages pages = Pages::kFresh);

  void reserve(size_t rows) { buffer_.reserve(rows * stride_); }
  float* row(size_t index) const { return buffer_.data() + index * stride_; }
  size_t stride() const { return stride_; }
  operator RowSet() const { return {row(0), stride_, nullptr}; }

 private:
  size_t stride_ = 0;
  Buffer buffer_;
};

inline float* row_of(RowSet rows, size_t index) {
  return rows.data + (rows.places ? rows.places[index] : index) * rows.stride;
}
inline RowSet from_column(RowSet rows, size_t column) {
  return {rows.data + column, rows.stride, rows.places};
}
inline RowSet from_row(RowSet rows, size_t first) {
  return rows.places ? RowSet{rows.data, rows.stride, rows.places + first}
                     : RowSet{row_of(rows, first), rows.stride, nullptr};
}

}  // namespace toyfast
