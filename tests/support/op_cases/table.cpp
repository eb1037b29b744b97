#include "support/op_cases/table.h"

#include <cmath>
#include <random>

#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/sampling.h"
#include "support/op_cases/levels.h"

namespace boxkiln::testing {

Sketch OpCase::sketch() const {
  Sketch result;
  result.output(write(result));
  return result;
}

const std::vector<OpCase>& op_cases() {
  static const std::vector<OpCase> cases = [] {
    CaseTable table;
    table.multiplies = true;
    for (const auto add :
         {add_convolution_cases, add_epilogue_cases, add_matmul_cases, add_block_cases, add_level_cases})
      add(table);
    table.multiplies = false;
    for (const auto add : {add_elementwise_cases, add_movement_cases, add_reduction_cases, add_sampling_cases,
                           add_selection_cases, add_detection_plugin_cases, add_mmdetection_cases,
                           add_attention_operator_cases, add_control_flow_cases, add_indexing_cases,
                           add_integer_cases, add_chain_cases, add_empty_cases}) {
      add(table);
    }
    return table.cases;
  }();
  return cases;
}

void CaseTable::add(const std::string& name, Write write) {
  cases.push_back({prefix + "_" + name, std::move(write), false, multiplies});
}

void CaseTable::add_on_host(const std::string& name, Write write) {
  add(name, std::move(write));
  cases.back().may_use_host = true;
}

void CaseTable::add(const std::string& name, const Shape& shape, const Change& change) {
  add(name, [=](Sketch& s) { return change(s, s.input(shape)); });
}

void CaseTable::add_in_both_layouts(const std::string& name, const Shape& shape, const Change& change) {
  add(name, shape, change);
  add(name + "_between_convs", shape, [=](Sketch& s, ValueId x) {
    const ValueId changed = change(s, s.conv(x, shape[1]));
    return s.graph.shape(changed).size() == 4 ? s.conv(changed, 24) : changed;
  });
}

Tensor whole_numbers(DataType element, const Shape& shape, std::int64_t low, std::int64_t high, int seed) {
  std::mt19937_64 generator(seed);
  Tensor tensor(DataType::int64, shape);
  for (std::int64_t& value : tensor.values<std::int64_t>()) value = low + generator() % (high - low + 1);
  return convert(tensor, element);
}

Tensor float_list(const std::vector<float>& values) {
  return make_tensor({static_cast<std::int64_t>(values.size())}, values);
}

Window square_window(std::int64_t kernel, std::int64_t stride) {
  return {.kernel = Shape(2, kernel), .strides = Shape(2, stride), .pads = Shape(4, (kernel - 1) / 2)};
}

ValueId padded_conv(Sketch& s, ValueId data, std::int64_t filters, std::int64_t kernel, std::int64_t stride,
                    std::int64_t groups) {
  Conv op;
  op.window = square_window(kernel, stride);
  op.groups = groups;
  return s.conv(data, filters, kernel, op);
}

ValueId depthwise(Sketch& s, ValueId data, std::int64_t kernel, std::int64_t stride) {
  const std::int64_t channels = s.graph.shape(data)[1];
  return padded_conv(s, data, channels, kernel, stride, channels);
}

ValueId pool(Sketch& s, ValueId data, Pool::Mode mode, const Window& window) {
  Pool op;
  op.mode = mode;
  op.window = window;
  return s.add(op, {data});
}

ValueId reduce(Sketch& s, ValueId data, Reduce::Mode mode, const Shape& axes, bool keep_dims) {
  Reduce op;
  op.mode = mode;
  op.keep_dims = keep_dims;
  return s.add(op, {data, s.list(axes)});
}

ValueId softmax(Sketch& s, ValueId data, std::int64_t axis) {
  return s.add(along<Softmax>(axis), {data});
}

ValueId cast(Sketch& s, ValueId data, DataType to) {
  Pointwise op(Function::cast);
  op.to = to;
  return s.add(op, {data});
}

ValueId relu(Sketch& s, ValueId data) {
  return s.apply(Function::relu, {data});
}

ValueId silu(Sketch& s, ValueId data) {
  return product(s, data, s.apply(Function::sigmoid, {data}));
}

ValueId sum(Sketch& s, ValueId a, ValueId b) {
  return s.apply(Function::add, {a, b});
}

ValueId product(Sketch& s, ValueId a, ValueId b) {
  return s.apply(Function::mul, {a, b});
}

ValueId matmul(Sketch& s, ValueId a, ValueId b) {
  return s.add(MatMul(), {a, b});
}

ValueId linear(Sketch& s, ValueId data, std::int64_t features) {
  const std::int64_t depth = s.graph.shape(data).back();
  const ValueId sums =
      matmul(s, data, s.weights({depth, features}, 2 / std::sqrt(static_cast<float>(depth))));
  return sum(s, sums, s.weights({features}));
}

ValueId batch_norm(Sketch& s, ValueId data) {
  const Shape channels{s.graph.shape(data)[1]};
  return s.add(BatchNorm(), {data, s.weights(channels, 2), s.weights(channels), s.weights(channels),
                             s.constant(whole_numbers(DataType::float32, channels, 1, 4))});
}

ValueId upsample(Sketch& s, ValueId data) {
  Resize op;
  op.coordinates = Resize::Coordinates::asymmetric;
  op.rounding = Resize::Rounding::floor;
  return s.add(op, {data, s.constant(float_list({1, 1, 2, 2}))});
}

std::vector<ValueId> split(Sketch& s, ValueId data, std::int64_t axis, const Shape& sizes) {
  return s.graph.add_node(text("split{}", s.graph.nodes.size()), std::make_shared<Split>(along<Split>(axis)),
                          {data, s.list(sizes)}, static_cast<int>(sizes.size()));
}

ValueId all_outputs(Sketch& s, std::shared_ptr<const Op> op, std::vector<ValueId> operands, int count) {
  const std::vector<ValueId> outputs = s.graph.add_node("rows", std::move(op), std::move(operands), count);
  for (int index = 1; index < count; ++index) s.output(outputs[index]);
  return outputs[0];
}

}  // namespace boxkiln::testing
