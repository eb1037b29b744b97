#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <optional>

#include "base/fail.h"
#include "base/shape.h"
#include "bindings.h"

namespace boxkiln::python {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype dlpack_type_of(DataType type) {
  const Code code = type == DataType::boolean        ? Code::Bool
                    : is_floating(type)              ? Code::Float
                    : name_of(type).starts_with('u') ? Code::UInt
                                                     : Code::Int;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

template <class Matches>
std::optional<DataType> find_type(const Matches& matches) {
  for (int number = 0; number <= static_cast<int>(kLastDataType); ++number) {
    if (matches(static_cast<DataType>(number))) return static_cast<DataType>(number);
  }
  return std::nullopt;
}

/// Another library's tensor, from a DLPack capsule. It keeps the memory alive.
class Lent {
 public:
  explicit Lent(nb::handle capsule) {
    if (!nb::try_cast(capsule, array_, false)) fail_input("the tensor's __dlpack__ gave no usable capsule");
  }

  std::uintptr_t pointer() const { return reinterpret_cast<std::uintptr_t>(array_.data()); }
  Shape shape() const { return {array_.shape_ptr(), array_.shape_ptr() + array_.ndim()}; }
  /// In elements.
  Shape strides() const { return {array_.stride_ptr(), array_.stride_ptr() + array_.ndim()}; }
  std::string dtype() const {
    const auto found = find_type([&](DataType type) { return dlpack_type_of(type) == array_.dtype(); });
    if (!found)
      fail_input("the tensor's type, of {} bits, is none that an engine takes", array_.dtype().bits);
    return numpy_name_of(*found);
  }

 private:
  nb::ndarray<nb::ro> array_;
};

}  // namespace

std::string numpy_name_of(DataType type) {
  return std::string(type == DataType::boolean ? "bool" : name_of(type));
}

DataType type_named(const std::string& numpy_name) {
  const auto found = find_type([&](DataType type) { return numpy_name_of(type) == numpy_name; });
  if (!found) fail_input("an engine takes no tensor of {}", numpy_name);
  return *found;
}

nb::object to_array(Tensor tensor) {
  // NumPy takes a null pointer as a wish for new memory.
  if (tensor.size() == 0) tensor = Tensor(tensor.type(), tensor.shape());
  auto owned = std::make_unique<Tensor>(std::move(tensor));
  const nb::capsule owner(owned.get(), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  Tensor& kept = *owned.release();
  const std::vector<std::size_t> shape(kept.shape().begin(), kept.shape().end());
  return nb::cast(nb::ndarray<nb::numpy>(kept.bytes().data(), shape.size(), shape.data(), owner, nullptr,
                                         dlpack_type_of(kept.type())));
}

void bind_arrays(nb::module_& module) {
  nb::class_<Lent>(module, "Lent")
      .def(nb::init<nb::handle>())
      .def_prop_ro("pointer", &Lent::pointer)
      .def_prop_ro("shape", &Lent::shape)
      .def_prop_ro("strides", &Lent::strides)
      .def_prop_ro("dtype", &Lent::dtype);
}

}  // namespace boxkiln::python
