#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/fail.h"
#include "base/shape.h"

namespace boxkiln {

/// IEEE binary16, rounding to nearest even.
std::uint16_t to_half(float value);
float from_half(std::uint16_t bits);

/// The tensor itself if it already has that type. Floats truncate towards zero and saturate.
Tensor convert(const Tensor& tensor, DataType type);
std::vector<std::int64_t> to_integers(const Tensor& tensor);
std::vector<float> to_floats(const Tensor& tensor);

template <class T>
Tensor make_tensor(Shape shape, const std::vector<T>& values) {
  Tensor tensor(data_type_of<T>(), std::move(shape));
  if (tensor.size() != static_cast<std::int64_t>(values.size())) {
    fail_input("{} values do not fill shape {}", values.size(), to_string(tensor.shape()));
  }
  std::copy(values.begin(), values.end(), tensor.values<T>().begin());
  return tensor;
}

/// A rank-1 int64 tensor.
inline Tensor integer_list(const std::vector<std::int64_t>& values) {
  return make_tensor<std::int64_t>({static_cast<std::int64_t>(values.size())}, values);
}

/// Calls `action(T{})` with the C++ type of `type`. float16 has none: convert it first.
template <class Action>
decltype(auto) dispatch(DataType type, Action&& action) {
  switch (type) {
    case DataType::float32:
      return action(float{});
    case DataType::float64:
      return action(double{});
    case DataType::int8:
      return action(std::int8_t{});
    case DataType::uint8:
      return action(std::uint8_t{});
    case DataType::int32:
      return action(std::int32_t{});
    case DataType::int64:
      return action(std::int64_t{});
    case DataType::boolean:
      return action(bool{});
    case DataType::int16:
      return action(std::int16_t{});
    case DataType::uint16:
      return action(std::uint16_t{});
    case DataType::uint32:
      return action(std::uint32_t{});
    case DataType::uint64:
      return action(std::uint64_t{});
    default:
      fail_unsupported("cannot compute on {} elements", name_of(type));
  }
}

}  // namespace boxkiln
