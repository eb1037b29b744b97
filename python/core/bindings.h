#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "boxkiln/tensor.h"

// boxkiln._core, the private half of the package. The modules around it check and convert what users give.
namespace boxkiln::python {

namespace nb = nanobind;

void watch_the_process();
void bind_arrays(nb::module_& module);
void bind_models(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_detection(nb::module_& module);
void bind_verification(nb::module_& module);

/// Messages and names come from files, and need not be UTF-8.
inline nb::str to_str(std::string_view text) {
  PyObject* made = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (made == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(made);
}

/// Paths arrive as bytes for the same reason.
inline std::string from_bytes(const nb::bytes& bytes) {
  return {bytes.c_str(), bytes.size()};
}

/// NumPy's name for a type, and back.
std::string numpy_name_of(DataType type);
DataType type_named(const std::string& numpy_name);

/// A NumPy array that shares the tensor's elements, and keeps them alive.
nb::object to_array(Tensor tensor);

}  // namespace boxkiln::python
