#pragma once

#include <initializer_list>

#include "base/convert.h"
#include "graph/op.h"

// What operators use to check their inputs and attributes.
namespace boxkiln {

/// No axis is longer, even in an empty tensor, so that sums of sizes and offsets cannot overflow.
inline constexpr std::int64_t kLargestSize = std::int64_t{1} << 40;

/// There are at most `most` inputs, the first `least` are present, and none is absurdly large.
void expect_inputs(Operands inputs, std::size_t least, std::size_t most);
void expect_element(const TensorType& type, DataType element, std::string_view what);
/// int32 or int64.
void expect_indices(const TensorType& type, std::string_view what);
void expect_rank(const TensorType& type, int least, int most, std::string_view what);
/// Every input that is present is float32.
void expect_floats(Operands inputs);
/// float32, an integer or bool.
void expect_computable(const TensorType& type);
void expect_broadcast_to(const Shape& from, const Shape& to, std::string_view what);

template <class Enum>
void expect_enum(Enum value, Enum last, std::string_view what) {
  if (value < Enum{} || value > last) fail_unsupported("{} {} is unknown", what, static_cast<int>(value));
}

bool is_given(Operands inputs, std::size_t index);
/// Whether each of these inputs is a constant or left out.
bool are_known(Operands inputs, std::initializer_list<std::size_t> indices);
/// The elements of a constant list; none if it was left out.
Shape integers_of(Operands inputs, std::size_t index, std::string_view what);
std::vector<float> floats_of(Operands inputs, std::size_t index, std::string_view what);
/// The one element of a constant.
std::int64_t integer_of(Operands inputs, std::size_t index, std::string_view what);
/// Counts negative axes from the end; throws on a repeated one.
std::vector<int> normalize_axes(const Shape& axes, std::size_t rank);
/// 0, 1, ..., count - 1.
Shape first_integers(std::int64_t count);

/// Throws if the shape is absurdly large.
Inferred one_output(DataType element, Shape shape);

/// The inputs of `evaluate`, checked by `infer`.
class Call {
 public:
  Call(const Op& op, Tensors inputs);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  Operands operands() const { return operands_; }
  const TensorType& output_type(std::size_t index = 0) const { return outputs_.at(index); }
  /// Filled with zeros.
  Tensor make_output(std::size_t index = 0) const;

 private:
  std::vector<TensorType> types_;
  std::vector<Operand> operands_;
  std::vector<TensorType> outputs_;
};

/// The undefined tensor if the input was left out.
inline Tensor optional_input(Tensors inputs, std::size_t index) {
  return index < inputs.size() ? inputs[index] : Tensor();
}

/// As float32, or as int64 if it holds integers or bool. Throws on a uint64 that does not fit.
Tensor widened(const Tensor& tensor);

/// Calls `action` with the elements as a span of float, or of int64 if they are integers or bool.
template <class Action>
decltype(auto) with_wide_values(const Tensor& tensor, Action&& action) {
  const Tensor wide = widened(tensor);
  return is_floating(wide.type()) ? action(wide.values<float>()) : action(wide.values<std::int64_t>());
}

}  // namespace boxkiln
