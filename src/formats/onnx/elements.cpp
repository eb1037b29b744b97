#include "formats/onnx/elements.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/convert.h"

namespace boxkiln::onnx {
namespace {

static_assert(std::endian::native == std::endian::little);

[[noreturn]] void fail_element(std::int64_t element) {
  constexpr std::array kNames{"untyped", "float32", "uint8",     "int8",      "uint16",  "int16",
                              "int32",   "int64",   "string",    "bool",      "float16", "float64",
                              "uint32",  "uint64",  "complex64", "complex128"};
  if (element >= 0 && element < kNames.size())
    fail_unsupported("{} tensors are not supported", kNames[element]);
  fail_unsupported("tensors of ONNX's element type {} are not supported", element);
}

template <class Stored, class Computed>
Computed widen(Stored value) {
  return static_cast<Computed>(value);
}

float from_bfloat(std::uint16_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
}

template <class Stored, class Computed>
Tensor decode(const Shape& shape, const char* bytes, std::size_t stride, Computed (*change)(Stored)) {
  Tensor tensor(data_type_of<Computed>(), shape);
  for (Computed& value : tensor.values<Computed>()) {
    Stored stored{};
    std::memcpy(&stored, bytes, sizeof stored);
    value = change(stored);
    bytes += stride;
  }
  return tensor;
}

}  // namespace

DataType computed_type(std::int64_t element) {
  switch (element) {
    case kFloat16:
    case kBfloat16:
    case kFloat32:
    case kFloat64:
      return DataType::float32;
    case kInt8:
      return DataType::int8;
    case kUint8:
      return DataType::uint8;
    case kInt32:
      return DataType::int32;
    case kInt64:
      return DataType::int64;
    case kBool:
      return DataType::boolean;
    case kInt16:
      return DataType::int16;
    case kUint16:
      return DataType::uint16;
    case kUint32:
      return DataType::uint32;
    case kUint64:
      return DataType::uint64;
    default:
      fail_element(element);
  }
}

Element element_number(DataType type) {
  constexpr std::array kNumbers{kFloat32, kFloat16, kFloat64, kInt8,   kUint8,  kInt32,
                                kInt64,   kBool,    kInt16,   kUint16, kUint32, kUint64};
  return kNumbers.at(static_cast<std::size_t>(type));
}

std::size_t stored_size(int element) {
  if (element == kBfloat16 || element == kFloat16) return 2;
  return element == kFloat64 ? 8 : size_of(computed_type(element));
}

Tensor decode_elements(int element, const Shape& shape, std::string_view bytes, std::size_t stride) {
  if (bytes.size() != element_count(shape) * stride) {
    fail_input("shape {} needs {} bytes of data, but there are {}", to_string(shape),
               element_count(shape) * stride, bytes.size());
  }
  const char* data = bytes.data();
  switch (element) {
    case kFloat16:
      return decode(shape, data, stride, from_half);
    case kBfloat16:
      return decode(shape, data, stride, from_bfloat);
    case kFloat64:
      return decode(shape, data, stride, widen<double, float>);
    case kBool:
      return decode(shape, data, stride, widen<std::uint8_t, bool>);
    default:
      if (const DataType type = computed_type(element); stride == size_of(type))
        return Tensor::borrow(type, shape, const_cast<char*>(data)).clone();
      return dispatch(computed_type(element),
                      [&]<class T>(T) { return decode(shape, data, stride, widen<T, T>); });
  }
}

}  // namespace boxkiln::onnx
