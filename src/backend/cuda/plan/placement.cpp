#include "backend/cuda/plan/placement.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/ops/convolution.h"
#include "graph/ops/detection.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshape.h"

namespace boxkiln::cuda {

Placement::Placement(const Graph& graph, Precision precision, const KeptTensors& kept, Plan& plan)
    : graph_(graph),
      plan_(plan),
      uses_(graph),
      precision_(precision),
      safety_(graph, kept),
      formats_(choose_formats(graph, precision, safety_)),
      homes_(graph.values.size()),
      reserved_(graph.values.size()) {
  plan.fault_buffer = allocate({1}, {DataType::int32}, Space::mapped).buffer;
  for (const Port& port : graph.inputs) {
    const TensorType& type = graph.type(port.value);
    plan.inputs.push_back(set_home(port.value, allocate(type.shape, {type.element}, Space::input)));
  }
  for (const Port& port : graph.outputs) {
    const TensorType& type = graph.type(port.value);
    const bool mostly_empty = producer(port.value)->as<SelectBoxes>() != nullptr;
    plan.outputs.push_back(
        allocate(type.shape, {type.element}, mostly_empty ? Space::mapped : Space::output));
    reserved_[port.value] = plan.outputs.back();
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (joins_in_place(*node)) reserve_parts(*node);
  }
}

const Node* Placement::producer(ValueId value) const {
  return uses_.producer[value] < 0 ? nullptr : &graph_.nodes[uses_.producer[value]];
}

Place Placement::allocate(const Shape& shape, const Format& format, Space space) {
  const auto [strides, elements] = format.row_axis < 0 ? std::pair{dense_strides(shape), element_count(shape)}
                                                       : row_strides(shape, format.row_axis, format.element);
  if (elements > INT32_MAX) {
    fail_unsupported("a tensor of {} is too large for the GPU kernels: use a smaller batch",
                     to_string(shape));
  }
  plan_.buffers.push_back({space, format.element, elements * size_of(format.element)});
  return {static_cast<int>(plan_.buffers.size()) - 1, 0, format.element, shape, strides, format.row_axis};
}

Place Placement::add_constant(const Tensor& contents) {
  Place place = allocate(contents.shape(), {contents.type()}, Space::constant);
  plan_.buffers.back().contents = contents;
  return place;
}

int Placement::add_fault(std::string message) {
  plan_.faults.push_back(std::move(message));
  return static_cast<int>(plan_.faults.size());
}

std::optional<Place> Placement::view(ValueId value) {
  if (const Tensor* constant = graph_.constant(value); constant != nullptr && !homes_[value]) {
    homes_[value] = add_constant(*constant);
  }
  if (homes_[value]) return homes_[value];
  const Node& node = *producer(value);
  if (node.as<Reshape>() == nullptr && node.as<Transpose>() == nullptr && node.as<Slice>() == nullptr)
    return {};
  const std::optional<Place> source = view(node.inputs[0]);
  if (!source) return {};
  if (const auto* transpose = node.as<Transpose>()) {
    return source->transposed(transpose->resolve(graph_.operands(node)));
  }
  if (const auto* slice = node.as<Slice>()) {
    Place place = *source;
    int axis = 0;
    for (const Slice::Range& range : slice->resolve(graph_.operands(node))) {
      place = place.sliced(axis++, range.start, range.step, range.count);
    }
    return place;
  }
  return source->reshaped(graph_.shape(value));
}

int Placement::inner_axis(ValueId value) {
  const Shape& shape = graph_.shape(value);
  const int rank = static_cast<int>(shape.size());
  if (const std::optional<Place> place = view(value)) {
    for (int axis = 0; axis < rank; ++axis) {
      if (place->strides[axis] == 1 && shape[axis] > 1) return axis;
    }
    return rank - 1;
  }
  const Node& node = *producer(value);
  if (const auto* transpose = node.as<Transpose>()) {
    const std::vector<int> permutation = transpose->resolve(graph_.operands(node));
    return std::ranges::find(permutation, inner_axis(node.inputs[0])) - permutation.begin();
  }
  if (node.as<Reshape>() != nullptr) {
    const int inner = inner_axis(node.inputs[0]);
    for (const AxisGroup& group : reshape_groups(graph_.shape(node.inputs[0]), shape)) {
      if (group.from.back() == inner) return group.to.back();
    }
    return rank - 1;
  }
  ValueId largest = kNoValue;
  for (const ValueId input : node.inputs) {
    if (input == kNoValue || graph_.constant(input) != nullptr || graph_.type(input).rank() != rank) continue;
    if (graph_.type(input).size() > (largest == kNoValue ? 0 : graph_.type(largest).size())) largest = input;
  }
  return largest == kNoValue ? rank - 1 : inner_axis(largest);
}

Place Placement::set_home(ValueId value, const Place& place) {
  homes_[value] = place;
  return place;
}

/// If the value is only rearranged on its way to a layer, a place in which it already is that layer's rows.
std::optional<Place> Placement::place_for_layer(ValueId value) {
  std::vector<const Node*> way;
  ValueId end = value;
  while (uses_.consumers[end].size() == 1 && !graph_.is_output(end)) {
    const Node& reader = graph_.nodes[uses_.consumers[end][0]];
    if (reader.as<Reshape>() == nullptr && reader.as<Transpose>() == nullptr) break;
    way.push_back(&reader);
    end = reader.outputs[0];
  }
  const auto is_layer = [&](int reader) {
    return graph_.nodes[reader].as<Dense>() != nullptr || graph_.nodes[reader].as<Conv>() != nullptr;
  };
  const Format& format = formats_[end];
  if (way.empty() || format.row_axis < 0 || graph_.type(end).size() == 0 ||
      graph_.shape(end)[format.row_axis] % channel_pack(format.element) != 0 || graph_.is_output(end) ||
      !std::ranges::all_of(uses_.consumers[end], is_layer)) {
    return {};
  }
  std::optional<Place> place = allocate(graph_.shape(end), format);
  place->padded_axis = -1;
  for (auto node = way.rbegin(); place && node != way.rend(); ++node) {
    if (const auto* transpose = (*node)->as<Transpose>()) {
      const std::vector<int> forward = transpose->resolve(graph_.operands(**node));
      std::vector<int> back(forward.size());
      for (int axis = 0; axis < forward.size(); ++axis) back[forward[axis]] = axis;
      place = place->transposed(back);
    } else {
      place = place->reshaped(graph_.shape((*node)->inputs[0]));
    }
  }
  if (!place) plan_.buffers.pop_back();
  return place;
}

Place Placement::make_home(ValueId value, bool writes_padding) {
  if (const std::optional<Place>& place = reserved_[value]) return set_home(value, *place);
  if (const std::optional<Place> place = place_for_layer(value)) return set_home(value, *place);
  const Shape& shape = graph_.shape(value);
  Format format = formats_[value];
  if (format.row_axis >= 0 && !writes_padding && shape[format.row_axis] % channel_pack(format.element) != 0)
    format.row_axis = -1;
  return set_home(value, allocate(shape, format));
}

Place Placement::make_row_home(ValueId value, int axis) {
  const std::optional<Place>& place = reserved_[value];
  if (place && place->row_pitch(axis)) return set_home(value, *place);
  return set_home(value, allocate(graph_.shape(value), {formats_[value].element, axis}));
}

bool Placement::joins_in_place(const Node& node) const {
  const auto* concat = node.as<Concat>();
  if (concat == nullptr) return false;
  const ValueId joined = node.outputs[0];
  const auto whole_packs = [&](ValueId part) {
    return graph_.shape(part)[1] % channel_pack(formats_[joined].element) == 0;
  };
  return graph_.type(joined).rank() == 4 && normalize_axis(concat->axis, 4) == 1 &&
         formats_[joined].row_axis == 1 && !graph_.is_output(joined) &&
         std::ranges::all_of(node.inputs, whole_packs);
}

std::vector<Place> Placement::parts_of(const Node& node) const {
  const std::optional<Place>& whole = reserved_[node.outputs[0]];
  std::vector<Place> parts;
  std::int64_t start = 0;
  for (const ValueId input : node.inputs) {
    if (whole) parts.push_back(whole->sliced(1, start, 1, graph_.shape(input)[1]));
    start += graph_.shape(input)[1];
  }
  return parts;
}

void Placement::reserve_parts(const Node& node) {
  const ValueId joined = node.outputs[0];
  if (!reserved_[joined]) reserved_[joined] = allocate(graph_.shape(joined), formats_[joined]);
  const std::vector<Place> parts = parts_of(node);
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const ValueId input = node.inputs[index];
    if (!reserved_[input] && formats_[input].element == parts[index].element) reserved_[input] = parts[index];
  }
}

}  // namespace boxkiln::cuda
