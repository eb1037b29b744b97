#pragma once

#include <string>
#include <string_view>

#include "boxkiln/precision.h"
#include "boxkiln/tensor.h"

namespace boxkiln {

inline constexpr DataType kLastDataType = DataType::uint64;

struct TensorType {
  DataType element = DataType::float32;
  Shape shape;

  bool operator==(const TensorType&) const = default;
  std::int64_t size() const;
  std::size_t bytes() const;
  int rank() const { return static_cast<int>(shape.size()); }
};

inline TensorType type_of(const Tensor& tensor) {
  return {tensor.type(), tensor.shape()};
}

bool is_floating(DataType type);
std::string_view name_of(Precision precision);
/// "1x3x640x640", with "?" for a free (negative) size; "scalar" for rank 0.
std::string to_string(const Shape& shape);
/// "float32 1x3x640x640".
std::string to_string(const TensorType& type);

/// Throws on a negative size or an absurd product.
std::int64_t element_count(const Shape& shape);
/// Row-major strides, in elements.
Shape dense_strides(const Shape& shape);
/// Counts a negative axis from the end; throws if it is out of range.
int normalize_axis(std::int64_t axis, std::size_t rank);
/// NumPy's broadcasting; throws if the shapes disagree.
Shape broadcast_shapes(const Shape& a, const Shape& b);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return (a + b - 1) / b;
}
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) {
  return ceil_div(a, b) * b;
}

}  // namespace boxkiln
