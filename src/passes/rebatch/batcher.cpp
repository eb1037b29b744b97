#include "passes/rebatch/batcher.h"

#include <numeric>

#include "base/convert.h"
#include "graph/indexing.h"
#include "graph/ops/join_images.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshape.h"

namespace boxkiln::passes {
namespace {

Shape with_an_axis(const Shape& shape) {
  return shape.empty() ? Shape{1} : shape;
}

}  // namespace

Shape Seat::lifted(Shape shape) const {
  shape.insert(shape.begin(), lift, 1);
  return shape;
}

Batcher::Batcher(const Graph& single, std::int64_t batch, std::span<const std::size_t> batched_inputs)
    : single_(single),
      batch_(batch),
      graph_{.values = single.values, .inputs = single.inputs},
      fates_(single.values.size()) {
  for (const std::size_t index : batched_inputs) {
    Port& port = graph_.inputs.at(index);
    Shape all = with_an_axis(shape(port.value));
    all[0] *= batch;
    port.declared = all;
    graph_.values[port.value].type = TensorType{port.element, all};
    fates_[port.value].stack = {port.value};
  }
}

bool Batcher::is_shared(ValueId value) const {
  return value == kNoValue || (fates_[value].stack.value == kNoValue && fates_[value].images.empty());
}

Seat Batcher::seat(ValueId value, const Shape& shape, const AxisTest& usable) const {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (size_before(shape, axis) == fates_[value].stack.outer && usable(axis)) return {axis};
  }
  return {.lift = !shape.empty() && usable(0) ? 0 : 1};
}

ValueId Batcher::arrange(ValueId value, const Shape& shape, int axis) {
  if (is_shared(value)) {
    Shape repeats(shape.size(), 1);
    repeats[axis] = batch_;
    return add(single_.values[value].name + "/repeat", Tile(), {reshape(value, shape), integers(repeats)});
  }
  auto [data, from] = stack_of(value);
  const std::int64_t to = size_before(shape, axis);
  const std::int64_t size = element_count(shape);
  // The batch moves outwards past what only the old place had before it, then inwards.
  const std::int64_t common = std::gcd(from, to);
  if (from != common) data = swap_middle_axes(data, {common, from / common, batch_, size / from});
  if (to != common) data = swap_middle_axes(data, {common, batch_, to / common, size / to});
  Shape all = shape;
  all[axis] *= batch_;
  return reshape(data, all);
}

ValueId Batcher::integers(const Shape& values) {
  return graph_.add_constant("batch/integers", integer_list(values));
}

bool Batcher::emit(const Node& node, std::shared_ptr<const Op> op, std::vector<ValueId> inputs, int axis) {
  const std::vector<ValueId> results =
      graph_.add_node(node.name, std::move(op), std::move(inputs), std::ssize(node.outputs));
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (node.outputs[index] == kNoValue) continue;
    graph_.values[results[index]].name = single_.values[node.outputs[index]].name;
    fates_[node.outputs[index]].stack = {results[index], size_before(graph_.shape(results[index]), axis)};
  }
  return true;
}

bool Batcher::pass_through(const Node& node) {
  // What is apart stays apart, to spare the host a visit to the device.
  if (fates_[node.inputs[0]].stack.value == kNoValue) return repeat_for_each_image(node);
  fates_[node.outputs[0]].stack = fates_[node.inputs[0]].stack;
  return true;
}

bool Batcher::share(const Node& node) {
  graph_.nodes.push_back(node);
  return true;
}

bool Batcher::repeat_for_each_image(const Node& node) {
  for (std::int64_t image = 0; image < batch_; ++image) {
    Node copy{text("{}[{}]", node.name, image), node.op, node.inputs, node.outputs};
    for (ValueId& value : copy.inputs) value = image_of(value, image);
    for (ValueId& value : copy.outputs) {
      if (value == kNoValue) continue;
      const Value& source = single_.values[value];
      value = fates_[value].images.emplace_back(graph_.add_value(source.name, source.type));
    }
    graph_.nodes.push_back(std::move(copy));
  }
  return true;
}

Graph Batcher::finish() {
  for (Port port : single_.outputs) {
    port.value = joined(port.value);
    if (port.declared) port.declared = Shape(with_an_axis(*port.declared).size(), -1);
    graph_.outputs.push_back(std::move(port));
  }
  return std::move(graph_);
}

ValueId Batcher::reshape(ValueId value, const Shape& shape) {
  if (graph_.shape(value) == shape) return value;
  Reshape op;
  op.allow_zero = true;
  const std::string name = graph_.values[value].name + "/reshape";
  return add(name, op, {value, integers(shape)});
}

ValueId Batcher::swap_middle_axes(ValueId value, const Shape& shape) {
  Transpose op;
  op.permutation = {0, 2, 1, 3};
  const std::string name = graph_.values[value].name + "/move_batch";
  return add(name, op, {reshape(value, shape)});
}

Batcher::Stack Batcher::stack_of(ValueId value) {
  Fate& fate = fates_[value];
  if (fate.stack.value == kNoValue) {
    std::vector<ValueId> parts;
    for (const ValueId image : fate.images) parts.push_back(reshape(image, with_an_axis(shape(value))));
    fate.stack = {add(single_.values[value].name + "/join", Concat(), parts)};
  }
  return fate.stack;
}

ValueId Batcher::image_of(ValueId value, std::int64_t image) {
  if (is_shared(value)) return value;
  std::vector<ValueId>& images = fates_[value].images;
  if (images.empty()) {
    const Shape one = with_an_axis(shape(value));
    const ValueId all = arrange(value, one, 0);
    for (std::int64_t each = 0; each < batch_; ++each) {
      const ValueId part = add(text("{}[{}]", single_.values[value].name, each), Slice(),
                               {all, integers({each * one[0]}), integers({(each + 1) * one[0]})});
      images.push_back(reshape(part, shape(value)));
    }
  }
  return images[image];
}

ValueId Batcher::joined(ValueId value) {
  if (single_.values[value].type) return arrange(value, with_an_axis(shape(value)), 0);
  std::vector<ValueId> parts;
  for (std::int64_t image = 0; image < batch_; ++image) parts.push_back(image_of(value, image));
  return add(single_.values[value].name + "/join", JoinImages(), parts);
}

}  // namespace boxkiln::passes
