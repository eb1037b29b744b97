#include "graph/ops/elementwise.h"

#include "graph/indexing.h"
#include "graph/operands.h"
#include "graph/ops/arithmetic.h"

namespace boxkiln {
namespace {

enum class Domain { any, floats, integers, numbers, truth };

struct Signature {
  std::string_view name;
  int arity;
  Domain domain;
  bool gives_truth = false;
};

const Signature& signature_of(Function function) {
  using enum Domain;
  // In the order of Function.
  static constexpr auto kSignatures = std::to_array<Signature>({
      {"identity", 1, any},
      {"cast", 1, any},
      {"neg", 1, numbers},
      {"abs", 1, numbers},
      {"sign", 1, numbers},
      {"floor", 1, numbers},
      {"ceil", 1, numbers},
      {"round", 1, numbers},
      {"reciprocal", 1, floats},
      {"sqrt", 1, floats},
      {"exp", 1, floats},
      {"log", 1, floats},
      {"sin", 1, floats},
      {"cos", 1, floats},
      {"tanh", 1, floats},
      {"erf", 1, floats},
      {"sigmoid", 1, floats},
      {"relu", 1, numbers},
      {"leaky_relu", 1, floats},
      {"elu", 1, floats},
      {"softplus", 1, floats},
      {"clip", 1, numbers},
      {"hard_sigmoid", 1, floats},
      {"hard_swish", 1, floats},
      {"silu", 1, floats},
      {"mish", 1, floats},
      {"gelu", 1, floats},
      {"gelu_tanh", 1, floats},
      {"logical_not", 1, truth},
      {"is_nan", 1, floats, true},
      {"add", 2, numbers},
      {"sub", 2, numbers},
      {"mul", 2, numbers},
      {"div", 2, numbers},
      {"pow", 2, numbers},
      {"min", 2, numbers},
      {"max", 2, numbers},
      {"mod", 2, numbers},
      {"fmod", 2, numbers},
      {"prelu", 2, numbers},
      {"equal", 2, any, true},
      {"less", 2, numbers, true},
      {"less_equal", 2, numbers, true},
      {"greater", 2, numbers, true},
      {"greater_equal", 2, numbers, true},
      {"logical_and", 2, truth},
      {"logical_or", 2, truth},
      {"logical_xor", 2, truth},
      {"where", 3, any},
      {"asin", 1, floats},
      {"acos", 1, floats},
      {"atan", 1, floats},
      {"sinh", 1, floats},
      {"cosh", 1, floats},
      {"asinh", 1, floats},
      {"acosh", 1, floats},
      {"atanh", 1, floats},
      {"bit_and", 2, integers},
      {"bit_or", 2, integers},
      {"bit_xor", 2, integers},
      {"shift_left", 2, integers},
      {"shift_right", 2, integers},
  });
  static_assert(kSignatures.size() == static_cast<std::size_t>(Function::shift_right) + 1);
  expect_enum(function, Function::shift_right, "function");
  return kSignatures[static_cast<std::size_t>(function)];
}

bool holds(Domain domain, DataType element) {
  if (domain == Domain::floats) return element == DataType::float32;
  if (domain == Domain::integers) return !is_floating(element) && element != DataType::boolean;
  return domain == Domain::any || (domain == Domain::truth) == (element == DataType::boolean);
}

DataType result_element(const Pointwise& op, Operands inputs) {
  if (op.function == Function::identity) return inputs[0].type->element;
  if (op.function == Function::cast) {
    expect_enum(op.to, kLastDataType, "element type");
    return op.to;
  }
  if (op.function == Function::where) {
    expect_element(*inputs[0].type, DataType::boolean, "condition");
    inputs = inputs.subspan(1);
  }
  const Signature& signature = signature_of(op.function);
  const DataType element = inputs[0].type->element;
  for (const Operand& input : inputs) {
    expect_computable(*input.type);
    if (!holds(signature.domain, input.type->element)) {
      fail_input("{} does not work on {} elements", signature.name, name_of(input.type->element));
    }
    if (op.function != Function::pow && input.type->element != element) {
      fail_input("{} cannot mix {} and {} elements", signature.name, name_of(element),
                 name_of(input.type->element));
    }
  }
  return signature.gives_truth ? DataType::boolean : element;
}

Shape broadcast_all(Operands inputs) {
  Shape shape;
  for (const Operand& input : inputs) shape = broadcast_shapes(shape, input.type->shape);
  return shape;
}

/// Whether the bits of the result are the same for signed and unsigned integers.
bool ignores_sign(Function function) {
  using enum Function;
  constexpr std::array kFunctions{add, sub, mul, equal, where, bit_and, bit_or, bit_xor, shift_left};
  return std::ranges::count(kFunctions, function) > 0;
}

template <class T>
Tensor compute_all(const Pointwise& op, Tensors inputs, const Shape& shape) {
  std::vector<Tensor> wide;
  for (const Tensor& input : inputs) {
    const Tensor checked = ignores_sign(op.function) ? input : widened(input);
    wide.push_back(broadcast_to(convert(checked, data_type_of<T>()), shape));
  }
  const std::span<const T> first = wide.front().values<T>();
  const std::span<const T> last = wide.back().values<T>();
  Tensor output(data_type_of<T>(), shape);
  const std::span<T> results = output.values<T>();
  if (op.function == Function::where) {
    const std::span<const T> middle = wide[1].values<T>();
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = first[i] != 0 ? middle[i] : last[i];
  } else {
    const Activation function{op.function, op.alpha, op.beta};
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = compute(function, first[i], last[i]);
  }
  return output;
}

Pointwise as_pointwise(const Elementwise::Instruction& instruction) {
  Pointwise op(instruction.function, instruction.alpha, instruction.beta);
  op.to = instruction.result;
  return op;
}

}  // namespace

std::string_view name_of(Function function) {
  return signature_of(function).name;
}

int arity_of(Function function) {
  return signature_of(function).arity;
}

void Pointwise::fields(FieldVisitor& visit) {
  visit("function", function);
  visit("alpha", alpha);
  visit("beta", beta);
  visit("to", to);
}

Inferred Pointwise::infer(Operands inputs) const {
  expect_inputs(inputs, arity_of(function), arity_of(function));
  return one_output(result_element(*this, inputs), broadcast_all(inputs));
}

std::vector<Tensor> Pointwise::evaluate(Tensors inputs) const {
  const TensorType type = Call(*this, inputs).output_type();
  if (function == Function::identity || function == Function::cast) return {convert(inputs[0], type.element)};
  const bool floating =
      std::ranges::any_of(inputs, [](const Tensor& input) { return is_floating(input.type()); });
  return {convert((floating ? compute_all<float> : compute_all<std::int64_t>)(*this, inputs, type.shape),
                  type.element)};
}

Inferred Elementwise::infer(Operands inputs) const {
  expect_inputs(inputs, std::max<std::size_t>(inputs.size(), 1), inputs.size());
  std::vector<TensorType> registers;
  for (const Operand& input : inputs) registers.push_back({input.type->element, {}});
  for (const Instruction& instruction : instructions) {
    std::vector<Operand> arguments;
    for (const int index : std::span(instruction.registers).first(arity_of(instruction.function))) {
      if (index < 0 || index >= registers.size())
        fail_input("register {} is read before it is written", index);
      arguments.push_back({&registers[index]});
    }
    const DataType element = result_element(as_pointwise(instruction), arguments);
    expect_element({instruction.result}, element, text("result of {}", name_of(instruction.function)));
    registers.push_back({element, {}});
  }
  return one_output(registers.back().element, broadcast_all(inputs));
}

std::vector<Tensor> Elementwise::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  std::vector<Tensor> registers(inputs.begin(), inputs.end());
  for (const Instruction& instruction : instructions) {
    std::vector<Tensor> arguments;
    for (const int index : std::span(instruction.registers).first(arity_of(instruction.function))) {
      arguments.push_back(registers[index]);
    }
    registers.push_back(as_pointwise(instruction).evaluate(arguments)[0]);
  }
  return {broadcast_to(registers.back(), call.output_type().shape)};
}

}  // namespace boxkiln
