#include <cfloat>

#include "base/fail.h"
#include "formats/onnx/node_reader.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matmul.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/sequence.h"

namespace boxkiln::onnx {
namespace {

using Mode = Reduce::Mode;
constexpr float kDefaultEpsilon = 1e-5F;

template <class Layer>
Values import_convolution(NodeReader& node) {
  Layer op;
  op.window = read_window(node);
  op.groups = node.integer("group", 1);
  if constexpr (std::is_same_v<Layer, ConvTranspose>) {
    op.output_padding = node.get<Shape>("output_padding");
    op.output_shape = node.get<Shape>("output_shape");
  }
  return {node.add(op, {node.input(0), node.input(1), node.optional_input(2)})};
}

Values import_gemm(NodeReader& node) {
  Gemm op;
  op.alpha = node.get("alpha", 1.0F);
  op.beta = node.get("beta", 1.0F);
  op.transpose_a = node.flag("transA");
  op.transpose_b = node.flag("transB");
  if (node.opset() < 29 || op.transpose_a) return {node.add(op, node.inputs())};
  // From this opset on, the first factor may have any rank.
  const auto scaled = [&](ValueId value, float factor) {
    return factor == 1 ? value : node.apply(Function::mul, {value, node.scalar(factor)});
  };
  const ValueId weights = node.transpose(node.input(1), op.transpose_b ? Shape{1, 0} : Shape{0, 1});
  const ValueId product = scaled(node.add(MatMul(), {node.input(0), weights}), op.alpha);
  if (node.optional_input(2) == kNoValue || op.beta == 0) return {product};
  return {node.apply(Function::add, {product, scaled(node.input(2), op.beta)})};
}

template <bool kLog>
Values import_softmax(NodeReader& node) {
  Softmax op;
  op.log = kLog;
  op.trailing_axes = node.opset() < 13;
  op.axis = node.integer("axis", op.trailing_axes ? 1 : -1);
  return {node.add(op, node.inputs())};
}

Values import_batch_norm(NodeReader& node) {
  node.ignore("momentum");
  if (node.opset() < 14 ? node.output_count() > 1 : node.flag("training_mode"))
    fail_unsupported("it is in training mode");
  if (!node.flag("spatial", true)) fail_unsupported("it has statistics for each pixel");
  BatchNorm op;
  op.epsilon = node.get("epsilon", kDefaultEpsilon);
  return {node.add(op, node.inputs())};
}

LayerNorm read_layer_norm(NodeReader& node) {
  node.ignore("stash_type");
  LayerNorm op;
  op.epsilon = node.get("epsilon", kDefaultEpsilon);
  return op;
}

ValueId axes_from(NodeReader& node, std::int64_t axis) {
  const ValueId end = axis < 0 ? node.list({0}) : node.sizes(node.sizes(node.input(0)));
  return node.add(Range(), {node.list({axis}), end, node.list({1})});
}

ValueId mean_square(NodeReader& node, ValueId value, ValueId axes) {
  return node.reduce(Mode::mean, node.apply(Function::mul, {value, value}), axes);
}

ValueId root_of_padded(NodeReader& node, ValueId value, float epsilon) {
  return node.apply(Function::sqrt, {node.apply(Function::add, {value, node.scalar(epsilon)})});
}

Values import_layer_norm(NodeReader& node) {
  LayerNorm op = read_layer_norm(node);
  op.axis = node.integer("axis", -1);
  if (node.output_count() == 1) return {node.add(op, node.inputs())};
  const ValueId axes = axes_from(node, op.axis);
  const ValueId mean = node.reduce(Mode::mean, node.input(0), axes);
  const ValueId variance = mean_square(node, node.apply(Function::sub, {node.input(0), mean}), axes);
  const ValueId factor = node.apply(Function::reciprocal, {root_of_padded(node, variance, op.epsilon)});
  return {node.add(op, node.inputs()), mean, factor};
}

Values import_mean_variance_norm(NodeReader& node) {
  constexpr double kEpsilon = 1e-9;
  const ValueId axes = node.list(node.get("axes", Shape{0, 2, 3}));
  const ValueId centred =
      node.apply(Function::sub, {node.input(0), node.reduce(Mode::mean, node.input(0), axes)});
  const ValueId deviation = node.apply(Function::sqrt, {mean_square(node, centred, axes)});
  return {
      node.apply(Function::div, {centred, node.apply(Function::add, {deviation, node.scalar(kEpsilon)})})};
}

Values import_hardmax(NodeReader& node) {
  const bool flattens = node.opset() < 13;
  Flatten rows;
  rows.axis = node.integer("axis", flattens ? 1 : -1);
  const ValueId data = flattens ? node.add(rows, {node.input(0)}) : node.input(0);
  ArgReduce winner;
  winner.axis = flattens ? 1 : rows.axis;
  const ValueId positions = node.along(node.positions(node.size_along(data, winner.axis)), data, winner.axis);
  const ValueId wins = node.apply(Function::equal, {node.add(winner, {data}), positions});
  return {node.reshape(node.cast(wins, node.element(data)), node.sizes(node.input(0)))};
}

/// Normalises each of `groups` runs of channels; 0 gives each channel its own.
Values normalize_groups(NodeReader& node, std::int64_t groups) {
  const ValueId grouped = node.add(Reshape(), {node.input(0), node.list({0, groups, -1})});
  ValueId result = node.add(read_layer_norm(node), {grouped, node.scalar(1)});
  // The scale has one value for each channel, or in opset 18 for each group.
  const ValueId rows = node.joined({node.list({0}), node.sizes(node.input(1)), node.list({-1})});
  result = node.add(Reshape(), {result, rows});
  result = node.apply(Function::mul, {result, node.add(Unsqueeze(), {node.input(1), node.list({1})})});
  result = node.apply(Function::add, {result, node.add(Unsqueeze(), {node.input(2), node.list({1})})});
  return {node.reshape(result, node.sizes(node.input(0)))};
}

Values import_group_norm(NodeReader& node) {
  const auto groups = node.required<std::int64_t>("num_groups");
  if (groups < 1) fail_input("it has {} groups", groups);
  return normalize_groups(node, groups);
}

Reduce reduction(Mode mode) {
  Reduce op;
  op.mode = mode;
  return op;
}

Values import_lp_norm(NodeReader& node) {
  const std::int64_t order = node.integer("p", 2);
  if (order != 1 && order != 2) fail_input("p must be 1 or 2, not {}", order);
  const ValueId norm = node.add(reduction(order == 1 ? Mode::l1 : Mode::l2),
                                {node.input(0), node.list({node.integer("axis", -1)})});
  return {node.apply(Function::div, {node.input(0), node.apply(Function::clip, {norm}, FLT_MIN, FLT_MAX)})};
}

Values import_rms_norm(NodeReader& node) {
  const ValueId mean = mean_square(node, node.input(0), axes_from(node, node.integer("axis", -1)));
  const ValueId normalized =
      node.apply(Function::div, {node.input(0), root_of_padded(node, mean, read_layer_norm(node).epsilon)});
  return {node.apply(Function::mul, {normalized, node.input(1)})};
}

Reduce read_reduction(NodeReader& node, Mode mode) {
  Reduce op = reduction(mode);
  op.keep_dims = node.flag("keepdims", true);
  op.empty_axes_is_noop = node.flag("noop_with_empty_axes");
  return op;
}

template <Mode kMode, int kAxesInputSince = 18>
Values import_reduce(NodeReader& node) {
  return {
      node.add(read_reduction(node, kMode), {node.input(0), node.list_input(1, "axes", kAxesInputSince)})};
}

Values import_log_sum_exp(NodeReader& node) {
  const ValueId axes = node.list_input(1, "axes", 18);
  // Taking out the largest value keeps the exponentials finite.
  const auto peak = [&](bool keep_dims) {
    Reduce op = read_reduction(node, Mode::max);
    op.keep_dims |= keep_dims;
    return node.apply(Function::clip, {node.add(op, {node.input(0), axes})}, -FLT_MAX, FLT_MAX);
  };
  const ValueId terms = node.apply(Function::exp, {node.apply(Function::sub, {node.input(0), peak(true)})});
  const ValueId sum = node.add(read_reduction(node, Mode::sum), {terms, axes});
  return {node.apply(Function::add, {node.apply(Function::log, {sum}), peak(false)})};
}

Values import_size(NodeReader& node) {
  Reduce op = reduction(Mode::product);
  op.keep_dims = false;
  return {node.add(op, {node.sizes(node.input(0))})};
}

Values import_cumsum(NodeReader& node) {
  CumSum op;
  op.exclusive = node.flag("exclusive");
  op.reverse = node.flag("reverse");
  return {node.add(op, node.inputs())};
}

}  // namespace

Window read_window(NodeReader& node) {
  Window window{node.get<Shape>("kernel_shape"), node.get<Shape>("strides"), node.get<Shape>("dilations"),
                node.get<Shape>("pads")};
  // Some exporters write an empty text for the default.
  if (node.get<std::string>("auto_pad").empty()) return window;
  constexpr std::array kModes{AutoPad::none, AutoPad::same_upper, AutoPad::same_lower, AutoPad::none};
  const int choice = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  window.auto_pad = kModes.at(choice);
  if (choice != 0) window.pads.clear();
  return window;
}

Importers layer_importers() {
  constexpr std::string_view kConvolutionLimits =
      "1 to 3 spatial axes. With 3, or with weights that are not constant, a GPU leaves it to the host";
  return {
      {"BatchNormalization", {import_batch_norm, "Not in training mode"}},
      {"Conv", {import_convolution<Conv>, kConvolutionLimits}},
      {"ConvTranspose", {import_convolution<ConvTranspose>, kConvolutionLimits}},
      {"CumSum", import_cumsum},
      {"Einsum", {import_einsum, "An ellipsis stands for at most 4 axes"}},
      {"Gemm", {import_gemm, "Floats only"}},
      {"GroupNormalization", import_group_norm},
      {"Hardmax", import_hardmax},
      {"InstanceNormalization", [](NodeReader& node) { return normalize_groups(node, 0); }},
      {"LayerNormalization", import_layer_norm},
      {"LogSoftmax", import_softmax<true>},
      {"LpNormalization", import_lp_norm},
      {"MatMul", {import_plain<MatMul>, "Integers run on the host"}},
      {"MeanVarianceNormalization", import_mean_variance_norm},
      {"RMSNormalization", import_rms_norm},
      {"ReduceL1", import_reduce<Mode::l1>},
      {"ReduceL2", import_reduce<Mode::l2>},
      {"ReduceLogSum",
       [](NodeReader& node) { return Values{node.apply(Function::log, import_reduce<Mode::sum>(node))}; }},
      {"ReduceLogSumExp", import_log_sum_exp},
      {"ReduceMax", import_reduce<Mode::max>},
      {"ReduceMean", import_reduce<Mode::mean>},
      {"ReduceMin", import_reduce<Mode::min>},
      {"ReduceProd", import_reduce<Mode::product>},
      {"ReduceSum", import_reduce<Mode::sum, 13>},
      {"ReduceSumSquare", import_reduce<Mode::sum_square>},
      {"Size", import_size},
      {"Softmax", import_softmax<false>},
  };
}

}  // namespace boxkiln::onnx
