#include <algorithm>

#include "backend/cuda/plan/layer_constants.h"
#include "backend/cuda/plan/layer_kernels.h"
#include "backend/cuda/plan/steps.h"
#include "backend/cuda/plan/weights.h"
#include "backend/describe.h"
#include "base/convert.h"
#include "graph/ops/convolution.h"
#include "graph/ops/layer.h"
#include "graph/ops/matmul.h"

namespace boxkiln::cuda {
namespace {

/// The depthwise kernel keeps a channel's weights in registers.
constexpr std::int64_t kMostDepthwiseTaps = 81;
/// On smaller layers the libraries are not worth timing against the pipelined kernels.
constexpr std::int64_t kLeastWorkAgainstPipelined = 1'500'000'000;
constexpr std::int64_t kLeastWorkToConvert = 500'000'000;

Channels describe(const Graph& graph, const Node& node, int axis, Layer& layer) {
  const Shape& data = graph.shape(node.inputs[kLayerData]);
  std::int64_t groups = 1;
  const auto take = [&](const auto& op) {
    layer.window = op.geometry(graph.operands(node));
    layer.epilogue = op.epilogue;
    layer.batch = data[0];
    groups = op.groups;
  };
  if (const auto* conv = node.as<Conv>()) {
    take(*conv);
  } else if (const auto* transposed = node.as<ConvTranspose>()) {
    take(*transposed);
    layer.transposed = true;
  } else {
    const Shape row{1, element_count(data) / data.back()};
    layer.window = {row, row, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
    layer.epilogue = node.as<Dense>()->epilogue;
  }
  layer.real_outputs = graph.shape(node.outputs[0])[axis];
  return {groups, data[axis] / groups, layer.real_outputs / groups};
}

/// Groups that are not whole packs are merged until they are, with zero weights between them.
void arrange_groups(const Channels& channels, DataType data, DataType output, Layer& layer) {
  layer.depthwise = channels.groups > 1 && channels.inputs == 1 && channels.outputs == 1 &&
                    !layer.transposed && layer.taps() <= kMostDepthwiseTaps;
  const int input_pack = layer.depthwise ? kChannelPack : channel_pack(data);
  const int output_pack = layer.depthwise ? kChannelPack : channel_pack(output);
  std::int64_t merged = layer.depthwise ? channels.groups : 1;
  while (merged < channels.groups &&
         (channels.groups % merged != 0 || merged * channels.inputs % input_pack != 0 ||
          merged * channels.outputs % output_pack != 0)) {
    ++merged;
  }
  layer.groups = channels.groups / merged;
  layer.inputs = round_up(merged * channels.inputs, input_pack);
  layer.outputs = round_up(merged * channels.outputs, output_pack);
}

std::vector<Kernel> kernels_for(const Layer& layer, const Target& target) {
  if (layer.depthwise) return depthwise_kernels(layer, target);
  const bool large =
      layer.pixels() * layer.taps() * layer.inputs * layer.outputs * layer.groups >= kLeastLibraryWork;
  // The copy engine takes longer to start, which a small product of one tap never wins back.
  std::vector<Kernel> pipelined = pipelined_kernels(layer, target, large ? 6 : layer.taps() > 1 ? 2 : 0);
  const int wanted = pipelined.empty() ? (large ? 14 : 3) : layer.taps() > 1 ? 2 : 3;
  std::vector<Kernel> kernels = gemm_kernels(layer, target, wanted);
  kernels.insert(large && layer.taps() > 1 ? kernels.begin() : kernels.end(), pipelined.begin(),
                 pipelined.end());
  return kernels;
}

std::int64_t least_bytes(const Layer& layer, const Channels& channels, const Tensor& weights) {
  const std::int64_t read =
      std::min(layer.batch * element_count(layer.window.input), layer.pixels() * layer.taps());
  const std::int64_t result_bytes =
      size_of(layer.output.element) + (layer.residual.pitch != 0 ? size_of(layer.residual.element) : 0);
  return read * channels.groups * channels.inputs * size_of(layer.data.element) + weights.bytes().size() +
         layer.pixels() * layer.real_outputs * result_bytes;
}

/// The libraries apply one activation, after the residual, and keep one element type throughout.
void offer_to_libraries(Layer layer, Step& step) {
  Epilogue& epilogue = layer.epilogue;
  const bool has_residual = layer.residual.pitch != 0;
  if (!has_residual && !epilogue.last) std::swap(epilogue.first, epilogue.last);
  if (layer.depthwise || layer.transposed || layer.has_levels() || epilogue.first || epilogue.scale != 1 ||
      epilogue.shift != 0 || layer.output.element != layer.data.element ||
      (has_residual && layer.residual.element != layer.data.element) ||
      layer.real_outputs % kChannelPack != 0) {
    return;
  }
  step.convolution = layer;
  if (!layer.pointwise() || (epilogue.last && epilogue.last.function != Function::relu)) return;
  const DataType element = layer.data.element;
  MatrixProduct product{layer.math, 1, layer.pixels(), layer.outputs, layer.inputs};
  product.left = {kData, element, true, layer.data.pitch};
  product.right = {kWeights, element, false, layer.inputs};
  product.output = {kOutput, element, true, layer.output.pitch};
  if (has_residual) product.addend = {kResidual, element, true, layer.residual.pitch};
  product.bias_argument = kLibraryBias;
  product.relu = static_cast<bool>(epilogue.last);
  step.product = product;
}

}  // namespace

Step layer_step(Planner& planner, const Node& node) {
  const Graph& graph = planner.graph();
  Placement& placement = planner.placement();
  const bool dense = node.as<Dense>() != nullptr;
  const int axis = dense ? graph.type(node.outputs[0]).rank() - 1 : 1;
  Layer layer;
  const Channels channels = describe(graph, node, axis, layer);
  arrange_groups(channels, graph.type(node.inputs[kLayerData]).element, graph.type(node.outputs[0]).element,
                 layer);

  const Precision precision = decodes(graph, node) ? Precision::fp32 : placement.math_of(node);
  const bool half = precision == Precision::fp16;
  std::vector<DataType> any_float{DataType::float32};
  if (half) any_float.insert(any_float.begin(), DataType::float16);
  // A small Dense whose data is stored in FP32 for other readers multiplies it as TF32, which needs no copy.
  const bool takes_either =
      layer.depthwise || (dense && placement.view(node.inputs[kLayerData]) &&
                          layer.pixels() * layer.inputs * layer.outputs < kLeastWorkToConvert);
  const auto as_rows = [&](ValueId value, const std::vector<DataType>& floats) {
    const DataType element = graph.type(value).element;
    return planner.as_rows(value, axis, is_eight_bit(element) ? std::vector{element} : floats);
  };
  const Place data = as_rows(node.inputs[kLayerData], takes_either ? any_float : std::vector{any_float[0]});
  const ValueId added = node.input(kLayerResidual);
  const Place residual = added == kNoValue ? data : as_rows(added, any_float);
  const Place output = placement.make_row_home(node.outputs[0], axis);
  const auto rows_of = [&](const Place& place) {
    return Layer::Rows{place.element, place.row_pitch(axis).value_or(0)};
  };
  layer.data = rows_of(data);
  layer.output = rows_of(output);
  if (added != kNoValue) layer.residual = rows_of(residual);
  layer.math = half && data.element == DataType::float32 ? Precision::tf32 : precision;
  if (multiplies_levels(node)) layer.math = Precision::int8;

  const Tensor bias = fold_layer_constants(graph, node, layer);
  const Tensor weights = pack_weights(*graph.constant(node.inputs[kLayerWeights]), channels, layer);
  Step step;
  const Place packed = placement.add_constant(weights);
  const Place constants = placement.add_constant(bias);
  for (const Place& place :
       {data, packed, constants, residual, output,
        layer.has_levels() ? constants : placement.add_constant(convert(bias, data.element))}) {
    step.arguments.push_back({place.buffer, place.offset * size_of(place.element)});
  }
  step.arguments[kOutput].written = true;
  step.kernels = kernels_for(layer, planner.target());
  step.layer = layer;
  const char* stored = is_eight_bit(data.element)          ? "int8 storage"
                       : data.element == DataType::float16 ? "fp16 storage"
                                                           : "fp32";
  step.info = {node.name,
               boxkiln::describe(node),
               "",
               layer.depthwise ? stored : std::string(name_of(layer.math)),
               layer.pixels() * layer.taps() * channels.inputs * layer.real_outputs,
               least_bytes(layer, channels, weights)};
  const bool has_pipelined =
      std::ranges::any_of(step.kernels, [](const Kernel& kernel) { return !kernel.maps.empty(); });
  if (step.info.multiply_adds >= (has_pipelined ? kLeastWorkAgainstPipelined : kLeastLibraryWork))
    offer_to_libraries(layer, step);
  return step;
}

}  // namespace boxkiln::cuda
