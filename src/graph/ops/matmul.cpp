#include "graph/ops/matmul.h"

#include <climits>

#include "graph/indexing.h"
#include "graph/operands.h"
#include "graph/ops/layer.h"
#include "graph/ops/movement.h"

namespace boxkiln {
namespace {

/// A product as batches of [rows, depth] times [depth, columns].
struct Product {
  Product(const Shape& a, const Shape& b)
      : a_batch(a.begin(), a.end() - std::min<std::size_t>(a.size(), 2)),
        b_batch(b.begin(), b.end() - std::min<std::size_t>(b.size(), 2)),
        rows(a.size() > 1 ? a[a.size() - 2] : 1),
        depth(a.back()),
        columns(b.size() > 1 ? b.back() : 1) {
    if (b[b_batch.size()] != depth)
      fail_input("cannot multiply shapes {} and {}", to_string(a), to_string(b));
    batch = broadcast_shapes(a_batch, b_batch);
  }

  Shape a_batch;
  Shape b_batch;
  Shape batch;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
};

/// Integers wrap around.
template <class T>
void multiply(const Product& product, const T* a, const T* b, T* output) {
  using Sum = std::conditional_t<std::is_same_v<T, float>, double, std::uint64_t>;
  std::vector<Sum> sums(product.columns);
  for (std::int64_t row = 0; row < product.rows; ++row) {
    std::ranges::fill(sums, 0);
    for (std::int64_t k = 0; k < product.depth; ++k) {
      const Sum factor = a[row * product.depth + k];
      const T* line = b + k * product.columns;
      for (std::size_t column = 0; column < sums.size(); ++column) sums[column] += factor * line[column];
    }
    output = std::copy(sums.begin(), sums.end(), output);
  }
}

template <class T>
Tensor multiply_all(const Tensor& first, const Tensor& second, const Shape& shape) {
  const Product product(first.shape(), second.shape());
  const Tensor a = convert(first, data_type_of<T>());
  const Tensor b = convert(second, data_type_of<T>());
  Tensor output(data_type_of<T>(), shape);
  if (output.size() == 0) return output;
  Shape a_matrices;
  for_each_offset(broadcast_offsets(product.a_batch, product.batch),
                  [&](std::int64_t matrix) { a_matrices.push_back(matrix); });
  std::int64_t index = 0;
  for_each_offset(broadcast_offsets(product.b_batch, product.batch), [&](std::int64_t matrix) {
    multiply(product, a.values<T>().data() + a_matrices[index] * product.rows * product.depth,
             b.values<T>().data() + matrix * product.depth * product.columns,
             output.values<T>().data() + index * product.rows * product.columns);
    ++index;
  });
  return output;
}

Tensor transposed(const Tensor& matrix) {
  return Transpose().evaluate({&matrix, 1})[0];
}

Tensor product_of(const Tensor& a, const Tensor& b) {
  return MatMul().evaluate(std::array{a, b})[0];
}

}  // namespace

Inferred MatMul::infer(Operands inputs) const {
  expect_inputs(inputs, 2, 2);
  const DataType element = inputs[0].type->element;
  if (is_floating(element) || element == DataType::boolean) expect_floats(inputs);
  expect_element(*inputs[1].type, element, "second factor");
  for (const Operand& input : inputs) expect_rank(*input.type, 1, INT_MAX, "factors");
  const Product product(inputs[0].type->shape, inputs[1].type->shape);
  Shape shape = product.batch;
  if (inputs[0].type->rank() > 1) shape.push_back(product.rows);
  if (inputs[1].type->rank() > 1) shape.push_back(product.columns);
  return one_output(element, shape);
}

std::vector<Tensor> MatMul::evaluate(Tensors inputs) const {
  const TensorType type = Call(*this, inputs).output_type();
  const auto run = is_floating(type.element) ? multiply_all<float> : multiply_all<std::int64_t>;
  return {convert(run(inputs[0], inputs[1], type.shape), type.element)};
}

Inferred Dense::infer(Operands inputs) const {
  expect_inputs(inputs, 2, kLayerInputs);
  const TensorType& data = *inputs[kLayerData].type;
  const TensorType& weights = *inputs[kLayerWeights].type;
  expect_rank(data, 1, INT_MAX, "data");
  expect_rank(weights, 2, 2, "weights");
  if (data.shape.back() != weights.shape[1]) {
    fail_input("data of shape {} does not suit weights of shape {}", to_string(data.shape),
               to_string(weights.shape));
  }
  Shape shape = data.shape;
  shape.back() = weights.shape[0];
  return layer_output(inputs, shape, data.rank() - 1, epilogue);
}

std::vector<Tensor> Dense::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  const Tensor weights = transposed(convert(inputs[kLayerWeights], DataType::float32));
  return {finish_layer(product_of(centred_data(inputs, epilogue), weights), call.output_type().rank() - 1,
                       inputs, epilogue)};
}

void Gemm::fields(FieldVisitor& visit) {
  visit("alpha", alpha);
  visit("beta", beta);
  visit("transpose_a", transpose_a);
  visit("transpose_b", transpose_b);
}

Inferred Gemm::infer(Operands inputs) const {
  expect_inputs(inputs, 2, 3);
  expect_floats(inputs);
  const auto matrix = [&](int index, bool transpose) {
    expect_rank(*inputs[index].type, 2, 2, "factors");
    const Shape& shape = inputs[index].type->shape;
    return transpose ? Shape{shape[1], shape[0]} : shape;
  };
  const Product product(matrix(0, transpose_a), matrix(1, transpose_b));
  const Shape shape{product.rows, product.columns};
  if (is_given(inputs, 2)) expect_broadcast_to(inputs[2].type->shape, shape, "addend");
  return one_output(DataType::float32, shape);
}

std::vector<Tensor> Gemm::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  Tensor output = product_of(transpose_a ? transposed(inputs[0]) : inputs[0],
                             transpose_b ? transposed(inputs[1]) : inputs[1]);
  const Tensor addend =
      optional_input(inputs, 2) ? broadcast_to(inputs[2], output.shape()) : call.make_output();
  const std::span<float> values = output.values<float>();
  std::ranges::transform(values, addend.values<float>(), values.begin(),
                         [&](float sum, float extra) { return alpha * sum + beta * extra; });
  return {output};
}

}  // namespace boxkiln
