#include "backend/cpu/layout.h"

#include "graph/ops/convolution.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pool.h"
#include "graph/ops/quantize.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/sampling.h"

namespace boxkiln::cpu {
namespace {

Order order_of_reshape(const View& input, const Shape& shape) {
  if (const auto view = input.reshaped(shape)) return view->order();
  // It will be copied. Pictures that keep their size, as in a channel shuffle, are probably pictures still.
  const bool is_picture = shape.size() == 4 && input.rank() > 2 &&
                          std::equal(shape.begin() + 2, shape.end(), input.shape.end() - 2);
  return is_picture ? channels_last(4) : row_major(std::ssize(shape));
}

ValueId largest_operand(const Graph& graph, const Node& node, int rank) {
  ValueId largest = kNoValue;
  for (const ValueId value : node.inputs) {
    if (value == kNoValue || graph.constant(value) != nullptr || graph.type(value).rank() != rank) continue;
    if (largest == kNoValue || graph.type(value).size() > graph.type(largest).size()) largest = value;
  }
  return largest;
}

Order order_of_result(const Graph& graph, const Node& node, const std::vector<Order>& orders) {
  const TensorType& type = graph.type(node.outputs[0]);
  if (node.as<Conv>() || node.as<ConvTranspose>() || node.as<Pool>() || node.as<GridSample>() ||
      node.as<RoiAlign>()) {
    return channels_last(type.rank());
  }
  const auto input = [&] { return View::dense(0, graph.type(node.inputs[0]), orders[node.inputs[0]]); };
  if (const auto* op = node.as<Transpose>())
    return input().permuted(op->resolve(graph.operands(node))).order();
  if (node.as<Reshape>()) return order_of_reshape(input(), type.shape);
  if (node.as<Elementwise>() || node.as<Concat>() || node.as<Slice>() || node.as<Pad>() ||
      node.as<Resize>() || node.as<Softmax>() || node.as<Reduce>() || node.as<Quantize>() ||
      node.as<Dequantize>()) {
    const ValueId largest = largest_operand(graph, node, type.rank());
    if (largest != kNoValue) return orders[largest];
  }
  return row_major(type.rank());
}

/// The places of a node's inputs that would leave it nothing to copy.
std::vector<View> input_places(const Graph& graph, const Node& node, const View& result) {
  if (node.as<Concat>()) return parts_of(graph, node, result);
  if (const auto* op = node.as<Transpose>())
    return {result.permuted(inverse(op->resolve(graph.operands(node))))};
  if (node.as<Reshape>()) return {result.reshaped(graph.shape(node.inputs[0])).value_or(View{})};
  return {};
}

}  // namespace

Layout::Layout(const Graph& graph, std::vector<Buffer>& buffers) : homes(graph.values.size()) {
  for (const Value& value : graph.values) orders.push_back(row_major(value.type ? value.type->rank() : 0));
  std::vector<bool> is_convolved(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.as<Conv>()) is_convolved[node.inputs[kLayerData]] = true;
  }
  for (const Node& node : graph.nodes) {
    const ValueId result = node.outputs[0];
    if (result == kNoValue) continue;
    // Convolutions of levels need adjacent channels, and floats are the quicker to transpose.
    const bool turns = node.as<Quantize>() && is_convolved[result];
    orders[result] = turns ? channels_last(graph.type(result).rank()) : order_of_result(graph, node, orders);
  }

  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const ValueId result = node->outputs[0];
    if (result == kNoValue || graph.type(result).size() == 0) continue;
    if (node->as<Concat>() && !homes[result]) {
      homes[result] = View::dense(std::ssize(buffers), graph.type(result), orders[result]);
      buffers.push_back({.bytes = graph.type(result).bytes()});
    }
    if (!homes[result]) continue;
    const std::vector<View> places = input_places(graph, *node, homes[result]);
    for (std::size_t index = 0; index < places.size(); ++index) {
      const ValueId value = node->inputs[index];
      const Order wanted = View::dense(0, graph.type(value), orders[value]).order();
      if (places[index] && !homes[value] && places[index].order() == wanted) homes[value] = places[index];
    }
  }
}

std::vector<View> parts_of(const Graph& graph, const Node& concat, const View& result) {
  const int axis = normalize_axis(concat.as<Concat>()->axis, result.rank());
  std::vector<View> parts;
  Index start = 0;
  for (const ValueId value : concat.inputs) {
    parts.push_back(result.sliced(axis, {start, 1, graph.shape(value)[axis]}));
    start += graph.shape(value)[axis];
  }
  return parts;
}

}  // namespace boxkiln::cpu
