#include "backend/cuda/plan/formats.h"

#include "backend/cuda/plan/attention.h"
#include "backend/cuda/plan/place.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/quantize.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/sampling.h"

namespace boxkiln::cuda {
namespace {

/// What becomes of a value further on.
struct Fate {
  bool convolved = false;        ///< Some path leads to a convolution, with no matrix product between.
  bool channels_last = false;    ///< The same, with its axes unchanged.
  bool convolved_as_is = false;  ///< The same, with no arithmetic between.
  bool only_dense =
      true;  ///< Nothing but the data of Dense layers, attention and grid sampling is made of it.
};

bool calculates(const Node& node) {
  return node.as<Elementwise>() != nullptr || node.as<Reduce>() != nullptr || node.as<Softmax>() != nullptr ||
         node.as<LayerNorm>() != nullptr || node.op->kind() == "Expectation";
}

void follow(const Graph& graph, const Node& node, std::size_t index, const Fate& result, Fate& fate) {
  const bool rearranges = node.as<Reshape>() != nullptr || node.as<Transpose>() != nullptr;
  const bool dense = node.as<Dense>() != nullptr;
  const bool attends = node.as<Attention>() != nullptr;
  const bool same_rank = graph.type(node.inputs[index]).rank() == graph.type(node.outputs[0]).rank();
  const bool pools_boxes = node.as<RoiAlign>() != nullptr;
  if (pools_boxes ? !RoiAlign::is_map(index) : node.as<GridSample>() != nullptr && index == 1) {
    // Positions need all their bits, whatever becomes of what is read there.
  } else if (node.as<Conv>() != nullptr || node.as<ConvTranspose>() != nullptr || pools_boxes) {
    fate.convolved = fate.channels_last = fate.convolved_as_is = true;
  } else if (node.as<Reduce>() != nullptr && result.only_dense) {
    fate.convolved = true;
  } else if (!dense && node.op->kind() != "Plugin" && node.as<MatMul>() == nullptr && !attends &&
             node.as<Softmax>() == nullptr && node.op->kind() != "Expectation") {
    fate.convolved |= result.convolved;
    fate.channels_last |= result.channels_last && same_rank && !rearranges;
    fate.convolved_as_is |= result.convolved_as_is && !calculates(node);
  }
  const bool samples = node.as<GridSample>() != nullptr && index == 0;
  fate.channels_last |= samples;
  const bool passes_on = rearranges || node.as<Slice>() != nullptr || node.as<Quantize>() != nullptr;
  fate.only_dense &= (dense && index == kLayerData && !decodes(graph, node)) ||
                     (attends && index < Attention::kOperands) || samples || (passes_on && result.only_dense);
}

}  // namespace

bool decodes(const Graph& graph, const Node& node) {
  return node.as<Dense>() != nullptr && graph.shape(node.outputs[0]).back() < kChannelPack;
}

std::vector<Format> choose_formats(const Graph& graph, Precision precision, const Fp16Safety& safety) {
  std::vector<Fate> fates(graph.values.size());
  for (const Port& port : graph.outputs) fates[port.value].only_dense = false;
  std::vector<Format> formats(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const ValueId output : node->outputs) {
      if (output == kNoValue) continue;
      const TensorType& type = graph.type(output);
      const Fate fate = fates[output];
      const bool is_float = type.element == DataType::float32;
      const bool suits_layers = is_float || is_eight_bit(type.element);
      const bool is_picture = suits_layers && type.rank() == 4;
      const bool is_rows = suits_layers && type.rank() > 0 && fate.only_dense;
      // A variance or a square may be far outside the range of what a layer is given in the end.
      const bool is_feature = is_picture && (calculates(*node) ? fate.convolved_as_is : fate.convolved);
      const bool half = is_float && precision == Precision::fp16 && !graph.is_output(output) &&
                        !safety.needs_fp32(output) && (is_rows || is_feature);
      formats[output].element = half ? DataType::float16 : type.element;
      if (is_rows) formats[output].row_axis = type.rank() - 1;
      if (is_picture && (fate.channels_last || node->as<RoiAlign>() != nullptr)) formats[output].row_axis = 1;
      for (std::size_t index = 0; index < node->inputs.size(); ++index) {
        const ValueId input = node->inputs[index];
        if (input != kNoValue) follow(graph, *node, index, fate, fates[input]);
      }
    }
  }
  return formats;
}

}  // namespace boxkiln::cuda
