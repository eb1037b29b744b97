#include "backend/cpu/steps/finishing.h"
#include "backend/cpu/steps/onednn_call.h"
#include "backend/cpu/steps/steps.h"
#include "graph/ops/convolution.h"
#include "graph/ops/layer.h"
#include "graph/ops/matmul.h"

namespace boxkiln::cpu {
namespace {

/// As oneDNN counts them: [groups, filters in a group, channels in a group, ...], without a lone group.
Description describe_weights(const TensorType& type, Index groups, bool is_transposed) {
  Shape shape = type.shape;
  shape[0] /= groups;
  if (groups > 1) shape.insert(shape.begin(), groups);
  Shape strides = dense_strides(shape);
  if (const int first = groups > 1 ? 1 : 0; is_transposed) {
    std::swap(shape[first], shape[first + 1]);
    std::swap(strides[first], strides[first + 1]);
  }
  return {shape, onednn_type(type.element), strides};
}

/// The window as oneDNN takes it.
WindowGeometry onednn_window(WindowGeometry window, bool is_transposed) {
  for (std::size_t axis = 0; axis < window.input.size(); ++axis) {
    const Index reach = (window.kernel[axis] - 1) * window.dilations[axis]-- + 1;
    // oneDNN has no output padding, but takes negative padding at the end.
    if (is_transposed) {
      window.pads_end[axis] = (window.input[axis] - 1) * window.strides[axis] + reach -
                              window.pads_begin[axis] - window.output[axis];
    }
  }
  return window;
}

/// Without VNNI, oneDNN adds pairs of products in 16 bits, which saturate, and halves the weights of signed
/// data. So it is exact there only on unsigned data with small weights.
bool is_exact_without_vnni(const Graph& graph, const Node& node) {
  constexpr int kLargestWeight = INT16_MAX / (2 * UINT8_MAX);
  return graph.type(node.inputs[kLayerData]).element == DataType::uint8 &&
         std::ranges::all_of(graph.constant(node.inputs[kLayerWeights])->values<std::int8_t>(),
                             [](int level) { return std::abs(level) <= kLargestWeight; });
}

/// Whether oneDNN's choice is exact on levels, and generated code: the rest is far slower than our own
/// kernel. Where its newer kernels decline a layer it falls back on older ones, even on a processor with
/// VNNI.
bool suits_levels(const dnnl::primitive_desc& chosen, const Graph& graph, const Node& node) {
  const std::string_view name = chosen.impl_info_str();
  const auto names = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return (name.starts_with("brg") || name.starts_with("jit")) &&
         (names("vnni") || names("avx10") || is_exact_without_vnni(graph, node));
}

/// The place of an 8-bit residual if the layer's 8-bit output may take it, which oneDNN adds fastest.
View spent_residual(Builder& builder, const Node& node, const Order& order) {
  const View residual = builder.view(node.input(kLayerResidual));
  const bool fits = residual && is_eight_bit(residual.element) && residual.is_dense(order) &&
                    is_eight_bit(builder.graph.type(node.outputs[0]).element);
  return fits && residual.buffer != builder.view(node.inputs[kLayerData]).buffer && builder.is_spent(residual)
             ? residual
             : View{};
}

template <class Op>
bool lower_convolution(Builder& builder, const Node& node, const Op& op) {
  constexpr bool kTransposed = std::is_same_v<Op, ConvTranspose>;
  using Primitive = std::conditional_t<kTransposed, dnnl::deconvolution_forward, dnnl::convolution_forward>;
  const Graph& graph = builder.graph;
  const ValueId result = node.outputs[0];
  const Order order = channels_last(graph.type(result).rank());
  const auto description = [&](const TensorType& type) {
    return describe(View::dense(0, type, type.rank() == 1 ? Order{0} : order));
  };
  const auto input = [&](LayerInput index) {
    return node.input(index) == kNoValue ? Description() : description(graph.type(node.inputs[index]));
  };
  // oneDNN mixes levels with floats only on 8-bit data, so on floats another step has the epilogue.
  const bool has_levels = multiplies_levels(node);
  const bool is_finished_apart = !has_levels && touches_levels(graph, node);
  const TensorType sums{DataType::float32, graph.shape(result)};
  const Description target = description(is_finished_apart ? sums : graph.type(result));
  const Tensor* constant = graph.constant(node.inputs[kLayerWeights]);
  const TensorType& weights = graph.type(node.inputs[kLayerWeights]);
  const Description plain = describe_weights(weights, op.groups, kTransposed);
  const WindowGeometry window = onednn_window(op.geometry(graph.operands(node)), kTransposed);
  View overwritten = has_levels ? spent_residual(builder, node, order) : View{};

  Call call(builder);
  if (!is_finished_apart &&
      !call.set_epilogue(op.epilogue, input(kLayerResidual), static_cast<bool>(overwritten)))
    return false;
  if (has_levels) call.set_levels(node, op.epilogue.levels, op.groups);
  const typename Primitive::primitive_desc chosen(
      cpu_engine(), dnnl::prop_kind::forward_inference,
      kTransposed ? dnnl::algorithm::deconvolution_direct : dnnl::algorithm::convolution_direct,
      input(kLayerData),
      constant != nullptr
          ? Description(plain.get_dims(), plain.get_data_type(), dnnl::memory::format_tag::any)
          : plain,
      input(kLayerBias), target, window.strides, window.dilations, window.pads_begin, window.pads_end,
      call.attributes(), /*allow_empty=*/true);
  if (!call.can_run(chosen) || (has_levels && !suits_levels(chosen, graph, node))) return false;

  call.bind(DNNL_ARG_SRC, input(kLayerData), builder.dense(node.inputs[kLayerData], order));
  if (constant != nullptr) {
    call.bind_packed(chosen.weights_desc(), plain, *constant);
  } else {
    call.bind(DNNL_ARG_WEIGHTS, plain, builder.dense(node.inputs[kLayerWeights]));
  }
  call.bind(DNNL_ARG_BIAS, input(kLayerBias), builder.dense(node.input(kLayerBias)));
  View output;
  if (is_finished_apart) {
    output = builder.add_buffer(sums, order);
  } else if (overwritten) {
    overwritten.element = graph.type(result).element;
    output = builder.place_at(result, overwritten);
  } else {
    call.bind(call.residual_argument, input(kLayerResidual),
              builder.dense(node.input(kLayerResidual), order));
    output = builder.place_dense(result, order);
  }
  call.bind(DNNL_ARG_DST, target, output);
  const Index positions = graph.type(kTransposed ? node.inputs[kLayerData] : result).size();
  call.add_step(chosen, positions * (weights.size() / weights.shape[0]),
                has_levels ? Precision::int8 : Precision::fp32);
  if (is_finished_apart) add_finishing_step(builder, node, op.epilogue, output);
  return true;
}

bool lower_matmul(Builder& builder, const Node& node) {
  const Graph& graph = builder.graph;
  const TensorType& result = graph.type(node.outputs[0]);
  if (result.element != DataType::float32 || result.rank() > DNNL_MAX_NDIMS) return false;
  std::array<Order, 2> orders;
  std::array<Description, 2> descriptions;
  for (const int side : {0, 1}) {
    const View view = builder.view(node.inputs[side]);
    if (view.rank() < 2) return false;
    // A transposed matrix is read as it lies.
    Order transposed = orders[side] = row_major(view.rank());
    std::swap(transposed[view.rank() - 2], transposed[view.rank() - 1]);
    if (!view.is_dense(orders[side]) && !view.is_adjacent_along(view.rank() - 1)) orders[side] = transposed;
    View padded = View::dense(0, graph.type(node.inputs[side]), orders[side]);
    padded.strides.insert(padded.strides.begin(), result.rank() - view.rank(), view.size());
    padded.shape.insert(padded.shape.begin(), result.rank() - view.rank(), 1);
    descriptions[side] = describe(padded);
  }
  Call call(builder);
  const Description target = describe(View::dense(0, result, row_major(result.rank())));
  const dnnl::matmul::primitive_desc chosen(cpu_engine(), descriptions[0], descriptions[1], target,
                                            call.attributes(), /*allow_empty=*/true);
  if (!call.can_run(chosen)) return false;
  call.bind(DNNL_ARG_SRC, descriptions[0], builder.dense(node.inputs[0], orders[0]));
  call.bind(DNNL_ARG_WEIGHTS, descriptions[1], builder.dense(node.inputs[1], orders[1]));
  call.bind(DNNL_ARG_DST, target, builder.place_dense(node.outputs[0]));
  call.add_step(chosen, result.size() * graph.shape(node.inputs[0]).back());
  return true;
}

/// oneDNN's blocking wins on large, regular layers. On the rest it gains less than it costs to call, and to
/// give it dense operands.
bool prefers_onednn(const Graph& graph, const Node& node, const Conv& op) {
  if (touches_levels(graph, node) && !has_constant_parameters(graph, node)) return false;
  if (multiplies_levels(node)) {
    const bool may_be_exact =
        has_vnni() || (best_isa() != Isa::baseline && is_exact_without_vnni(graph, node));
    if (!may_be_exact || !has_safe_sums(graph, node)) return false;
  }
  if (!has_layer_kernel(graph, node)) return true;
  const Shape& shape = graph.shape(node.inputs[kLayerWeights]);
  const Index weights = element_count(shape);
  const Index multiply_adds = weights * (graph.type(node.outputs[0]).size() / shape[0]);
  if (multiplies_levels(node)) {
    // Our kernel leaves lanes idle on small groups, and has no use for AMX.
    const Index unit = op.groups > 1 ? 4 : 16;
    return shape[0] / op.groups % unit == 0 && shape[1] % unit == 0 && weights >= 4 << 10 &&
           multiply_adds >= 8'000'000;
  }
  const Index least_weights = shape[2] * shape[3] > 1 ? 8 << 10 : 128 << 10;
  return shape[0] % 16 == 0 && shape[1] % 16 == 0 && weights >= least_weights && multiply_adds >= 20'000'000;
}

}  // namespace

bool lower_with_onednn(Builder& builder, const Node& node) {
  return call_onednn(builder.threads(), [&] {
    if (const auto* op = node.as<ConvTranspose>()) return lower_convolution(builder, node, *op);
    if (const auto* op = node.as<Conv>())
      return prefers_onednn(builder.graph, node, *op) && lower_convolution(builder, node, *op);
    return node.as<MatMul>() != nullptr && lower_matmul(builder, node);
  });
}

}  // namespace boxkiln::cpu
