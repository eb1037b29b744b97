#pragma once

#include "base/convert.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduce.h"
#include "support/op_cases.h"

namespace boxkiln::testing {

class CaseTable {
 public:
  using Write = std::function<ValueId(Sketch&)>;
  using Change = std::function<ValueId(Sketch&, ValueId)>;

  void add(const std::string& name, Write write);
  void add_on_host(const std::string& name, Write write);
  /// Changes a random input.
  void add(const std::string& name, const Shape& shape, const Change& change);
  /// Also adds a case that puts the change between convolutions, where tensors have the device's own layout
  /// and precision. The shape has four axes, and the change is continuous.
  void add_in_both_layouts(const std::string& name, const Shape& shape, const Change& change);

  std::vector<OpCase> cases;
  /// What the cases that are added next get.
  std::string prefix;
  bool multiplies = false;
};

void add_convolution_cases(CaseTable& table);
void add_epilogue_cases(CaseTable& table);
void add_matmul_cases(CaseTable& table);
void add_block_cases(CaseTable& table);
void add_elementwise_cases(CaseTable& table);
void add_movement_cases(CaseTable& table);
void add_reduction_cases(CaseTable& table);
void add_sampling_cases(CaseTable& table);
void add_selection_cases(CaseTable& table);
void add_detection_plugin_cases(CaseTable& table);
void add_mmdetection_cases(CaseTable& table);
void add_attention_operator_cases(CaseTable& table);
void add_control_flow_cases(CaseTable& table);
void add_indexing_cases(CaseTable& table);
void add_integer_cases(CaseTable& table);
void add_chain_cases(CaseTable& table);
void add_empty_cases(CaseTable& table);

/// Whole numbers from `low` to `high`, the same ones for the same arguments.
Tensor whole_numbers(DataType element, const Shape& shape, std::int64_t low, std::int64_t high, int seed = 0);
Tensor float_list(const std::vector<float>& values);

/// A square window, padded so that stride 1 keeps the size of an odd one.
Window square_window(std::int64_t kernel, std::int64_t stride = 1);
ValueId padded_conv(Sketch& s, ValueId data, std::int64_t filters, std::int64_t kernel,
                    std::int64_t stride = 1, std::int64_t groups = 1);
ValueId depthwise(Sketch& s, ValueId data, std::int64_t kernel, std::int64_t stride = 1);
ValueId pool(Sketch& s, ValueId data, Pool::Mode mode, const Window& window);
ValueId reduce(Sketch& s, ValueId data, Reduce::Mode mode, const Shape& axes, bool keep_dims = true);
ValueId softmax(Sketch& s, ValueId data, std::int64_t axis);
ValueId cast(Sketch& s, ValueId data, DataType to);
ValueId relu(Sketch& s, ValueId data);
/// As exporters write it: x * sigmoid(x).
ValueId silu(Sketch& s, ValueId data);
ValueId sum(Sketch& s, ValueId a, ValueId b);
ValueId product(Sketch& s, ValueId a, ValueId b);
ValueId matmul(Sketch& s, ValueId a, ValueId b);
/// With random weights and bias.
ValueId linear(Sketch& s, ValueId data, std::int64_t features);
ValueId batch_norm(Sketch& s, ValueId data);
ValueId upsample(Sketch& s, ValueId data);
std::vector<ValueId> split(Sketch& s, ValueId data, std::int64_t axis, const Shape& sizes);

/// Makes all results but the first outputs, and returns that.
ValueId all_outputs(Sketch& s, std::shared_ptr<const Op> op, std::vector<ValueId> operands, int count);

template <class T>
T along(std::int64_t axis) {
  T op;
  op.axis = axis;
  return op;
}

}  // namespace boxkiln::testing
