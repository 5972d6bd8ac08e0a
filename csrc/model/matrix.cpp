#include "model/matrix.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/buffer.h"

namespace toyfast {
namespace {

template <class Element>
Element read_bits(const void* address) {
  Element bits;
  std::memcpy(&bits, address, sizeof bits);
  return bits;
}

float widen_float16(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fff, sign = uint32_t(bits & 0x8000) << 16;
  const uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  const uint32_t normal = (magnitude << 13) + (rebias << 23);
  const uint32_t subnormal = std::bit_cast<uint32_t>(float(magnitude) * 0x1p-24f);
  return std::bit_cast<float>(sign | (magnitude < 0x400 ? subnormal : normal));
}

float read_float(const void* address, WeightType type) {
  if (type == WeightType::kFloat32) return read_bits<float>(address);
  const auto bits = read_bits<uint16_t>(address);
  return type == WeightType::kFloat16 ? widen_float16(bits) : std::bit_cast<float>(uint32_t(bits) << 16);
}

size_t element_bytes(WeightType type) { return type == WeightType::kFloat32 ? 4 : 2; }

const char* address_of(const TensorView& source, int row, int column) {
  return static_cast<const char*>(source.data) + row * source.row_stride + column * source.column_stride;
}

}  // namespace

float read_element(const TensorView& source, int row, int column) {
  return read_float(address_of(source, row, column), source.type);
}

size_t Storage::bytes_for(const TensorView& source) const {
  return round_up(size_t(round_up(source.rows, lanes)) * source.columns * element_bytes(type), 64);
}

Matrix::Matrix(const TensorView& source, Storage storage, void* memory)
    : outputs_(source.rows), lanes_(storage.lanes) {
  const int blocks = ceil_div(source.columns, kMaxBlockInputs);
  packed_ = {.data = memory,
             .type = storage.type,
             .inputs = source.columns,
             .block_inputs = ceil_div(source.columns, blocks),
             .strips = ceil_div(source.rows, lanes_),
             .run_strips = storage.run_strips};
}

template <class Element, class Convert>
bool Matrix::pack_as(const TensorView& source, Element* memory, Element exponent_mask,
                     Convert convert) const {
  // So few inputs at a time that what is read and written stays in the first-level cache.
  constexpr int kInputsAtOnce = 64;
  const ptrdiff_t row_stride = source.row_stride, column_stride = source.column_stride;
  Element not_finite = 0;
  for (int strip = 0; strip < packed_.strips; strip = locate(packed_, strip, 0).panel_end) {
    for (int first = 0; first < inputs(); first += packed_.block_inputs) {
      const BlockPlace place = locate(packed_, strip, first);
      const char* const corner = address_of(source, strip * lanes_, first);
      Element* const target = memory + place.offset * lanes_;
      const int stride = place.stride * lanes_, rows = std::min(stride, outputs_ - strip * lanes_);
      if (rows < stride) std::fill_n(target, place.inputs * stride, 0);
      for (int begin = 0; begin < place.inputs; begin += kInputsAtOnce) {
        const int end = std::min(begin + kInputsAtOnce, place.inputs);
        for (int row = 0; row < rows; ++row) {
          for (int input = begin; input < end; ++input) {
            target[input * stride + row] = convert(corner + row * row_stride + input * column_stride);
          }
        }
        for (int i = begin * stride; i < end * stride; ++i)
          not_finite |= (target[i] & exponent_mask) == exponent_mask;
      }
    }
  }
  return !not_finite;
}

bool Matrix::pack(const TensorView& source) const {
  void* const memory = packed_.data;
  if (packed_.type != WeightType::kFloat32) {
    const uint16_t exponent_mask = packed_.type == WeightType::kFloat16 ? 0x7c00 : 0x7f80;
    return pack_as(source, static_cast<uint16_t*>(memory), exponent_mask,
                   [](const char* address) { return read_bits<uint16_t>(address); });
  }
  return pack_as(source, static_cast<uint32_t*>(memory), uint32_t(0x7f800000),
                 [type = source.type](const char* address) {
                   return std::bit_cast<uint32_t>(read_float(address, type));
                 });
}

void Matrix::read_row(int output, float* target) const {
  const WeightType type = packed_.type;
  const size_t size = element_bytes(type);
  for (int first = 0; first < inputs(); first += packed_.block_inputs) {
    const BlockPlace place = locate(packed_, output / lanes_, first);
    const char* source =
        static_cast<const char*>(packed_.data) + (place.offset * lanes_ + output % lanes_) * size;
    const size_t stride = place.stride * lanes_ * size;
    if (stride == sizeof(float) && type == WeightType::kFloat32) {
      std::memcpy(target + first, source, place.inputs * size);
    } else {
      for (int input = 0; input < place.inputs; ++input)
        target[first + input] = read_float(source + input * stride, type);
    }
  }
}

}  // namespace toyfast
