#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace boxkiln {

/// Engine files store these numbers.
enum class DataType {
  float32,
  float16,
  float64,
  int8,
  uint8,
  int32,
  int64,
  boolean,
  int16,
  uint16,
  uint32,
  uint64
};

/// "float32", "int64" and so on.
std::string_view name_of(DataType type);
/// The bytes of one element.
std::size_t size_of(DataType type);

using Shape = std::vector<std::int64_t>;

template <class T>
consteval DataType data_type_of() {
  if constexpr (std::is_same_v<T, float>)
    return DataType::float32;
  else if constexpr (std::is_same_v<T, double>)
    return DataType::float64;
  else if constexpr (std::is_same_v<T, std::int8_t>)
    return DataType::int8;
  else if constexpr (std::is_same_v<T, std::uint8_t>)
    return DataType::uint8;
  else if constexpr (std::is_same_v<T, std::int32_t>)
    return DataType::int32;
  else if constexpr (std::is_same_v<T, std::int64_t>)
    return DataType::int64;
  else if constexpr (std::is_same_v<T, std::int16_t>)
    return DataType::int16;
  else if constexpr (std::is_same_v<T, std::uint16_t>)
    return DataType::uint16;
  else if constexpr (std::is_same_v<T, std::uint32_t>)
    return DataType::uint32;
  else if constexpr (std::is_same_v<T, std::uint64_t>)
    return DataType::uint64;
  else {
    static_assert(std::is_same_v<T, bool>, "no tensor holds this type");
    return DataType::boolean;
  }
}

/// A dense, row-major array in host memory. Copies share the elements; `clone` does not.
class Tensor {
 public:
  /// No tensor at all.
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DataType type, Shape shape);
  /// Uses `data` in place. `owner`, if given, is kept alive as long as the tensor.
  static Tensor borrow(DataType type, Shape shape, void* data, const std::shared_ptr<const void>& owner = {});

  explicit operator bool() const { return defined_; }
  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::int64_t size() const { return size_; }
  std::span<std::byte> bytes();
  std::span<const std::byte> bytes() const;

  /// Throws unless T is the element type.
  template <class T>
  std::span<T> values() {
    return {static_cast<T*>(data_as(data_type_of<T>())), static_cast<std::size_t>(size_)};
  }
  template <class T>
  std::span<const T> values() const {
    return {static_cast<const T*>(data_as(data_type_of<T>())), static_cast<std::size_t>(size_)};
  }

  Tensor clone() const;
  /// The same elements under another shape of equal size.
  Tensor reshaped(Shape shape) const;

 private:
  void* data_as(DataType type) const;

  DataType type_ = DataType::float32;
  Shape shape_;
  std::int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
  bool defined_ = false;
};

}  // namespace boxkiln
