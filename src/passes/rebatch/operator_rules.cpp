#include <algorithm>
#include <map>

#include "base/convert.h"
#include "graph/operands.h"
#include "graph/ops/epilogue.h"
#include "graph/ops/gather.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"
#include "graph/ops/sampling.h"
#include "graph/ops/selection.h"
#include "passes/rebatch/batcher.h"
#include "passes/slice_operands.h"

// Each rule seats the batch on an axis along which its operator treats all positions alike and apart.
namespace boxkiln::passes {
namespace {

int rank_of(const Batcher& batcher, ValueId value) {
  return static_cast<int>(batcher.shape(value).size());
}

Shape padded(Shape shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

template <class T>
auto resolve(const Batcher& batcher, const Node& node) {
  return node.as<T>()->resolve(batcher.single().operands(node));
}

template <class T>
int axis_of(const Batcher& batcher, const Node& node) {
  return normalize_axis(node.as<T>()->axis, rank_of(batcher, node.inputs[0]));
}

Seat seat_data(const Batcher& batcher, const Node& node, const Batcher::AxisTest& usable) {
  return batcher.seat(node.inputs[0], batcher.shape(node.inputs[0]), usable);
}

std::vector<ValueId> with_data_seated(Batcher& batcher, const Node& node, Seat seat) {
  std::vector<ValueId> inputs = node.inputs;
  inputs[0] = batcher.arrange(inputs[0], seat);
  return inputs;
}

/// The input whose seat the others follow.
ValueId largest_batched(const Batcher& batcher, const Node& node) {
  return std::ranges::max(node.inputs, {}, [&](ValueId value) {
    return batcher.is_shared(value) ? -1 : element_count(batcher.shape(value));
  });
}

bool reshape(Batcher& batcher, const Node& node) {
  return batcher.pass_through(node);
}

/// For operators whose first `kCount` inputs, and all outputs, begin with a batch axis of their own.
template <std::size_t kCount>
bool on_first_axis(Batcher& batcher, const Node& node) {
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& value : std::span(inputs).first(kCount)) value = batcher.arrange(value, Seat());
  return batcher.emit(node, node.op, inputs, 0);
}

/// For operators that broadcast their inputs along all but the last `kOwnAxes`.
template <int kOwnAxes>
bool broadcasting(Batcher& batcher, const Node& node) {
  const Shape& result = batcher.shape(node.outputs[0]);
  const auto view = [&](ValueId value) { return padded(batcher.shape(value), result.size()); };
  const ValueId lead = largest_batched(batcher, node);
  const Seat seat = batcher.seat(lead, view(lead), [&](int axis) {
    return axis < std::ssize(result) - kOwnAxes && std::ranges::all_of(node.inputs, [&](ValueId value) {
             return view(value)[axis] == (batcher.is_shared(value) ? 1 : result[axis]);
           });
  });
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& value : inputs) {
    if (!batcher.is_shared(value)) value = batcher.arrange(value, seat.lifted(view(value)), seat.axis);
  }
  return batcher.emit(node, node.op, inputs, seat.axis);
}

bool layer(Batcher& batcher, const Node& node, Seat seat) {
  if (!batcher.is_shared(node.input(kLayerWeights)) || !batcher.is_shared(node.input(kLayerBias)))
    return false;
  std::vector<ValueId> inputs = with_data_seated(batcher, node, seat);
  if (node.input(kLayerResidual) != kNoValue)
    inputs[kLayerResidual] = batcher.arrange(inputs[kLayerResidual], seat);
  return batcher.emit(node, node.op, inputs, seat.axis);
}

bool conv(Batcher& batcher, const Node& node) {
  return layer(batcher, node, Seat());
}

bool dense(Batcher& batcher, const Node& node) {
  const int last = rank_of(batcher, node.inputs[0]) - 1;
  return layer(batcher, node, seat_data(batcher, node, [&](int axis) { return axis != last; }));
}

template <class T>
bool along_one_axis(Batcher& batcher, const Node& node) {
  T op = *node.as<T>();
  const int own = axis_of<T>(batcher, node);
  const Seat seat = seat_data(batcher, node, [&](int axis) { return axis != own; });
  op.axis = own + seat.lift;
  const bool drops_axis = node.as<ArgReduce>() != nullptr && !node.as<ArgReduce>()->keep_dims;
  return batcher.emit(node, op, with_data_seated(batcher, node, seat),
                      seat.axis - (drops_axis && op.axis < seat.axis ? 1 : 0));
}

bool layer_norm(Batcher& batcher, const Node& node) {
  LayerNorm op = *node.as<LayerNorm>();
  const int first = axis_of<LayerNorm>(batcher, node);
  const Seat seat = seat_data(batcher, node, [&](int axis) {
    return axis < first && std::ranges::all_of(std::span(node.inputs).subspan(1), [&](ValueId value) {
             return value == kNoValue ||
                    padded(batcher.shape(value), rank_of(batcher, node.inputs[0]))[axis] == 1;
           });
  });
  op.axis = first + seat.lift;
  return batcher.emit(node, op, with_data_seated(batcher, node, seat), seat.axis);
}

bool reduce(Batcher& batcher, const Node& node) {
  const std::vector<int> reduced = resolve<Reduce>(batcher, node);
  const Seat seat =
      seat_data(batcher, node, [&](int axis) { return std::ranges::count(reduced, axis) == 0; });
  Reduce op = *node.as<Reduce>();
  op.spatial = false;
  op.empty_axes_is_noop = true;
  Shape axes;
  for (const int axis : reduced) axes.push_back(axis + seat.lift);
  const int before = std::ranges::count_if(axes, [&](std::int64_t axis) { return axis < seat.axis; });
  return batcher.emit(node, op, {batcher.arrange(node.inputs[0], seat), batcher.integers(axes)},
                      seat.axis - (op.keep_dims ? 0 : before));
}

bool transpose(Batcher& batcher, const Node& node) {
  const Seat seat = seat_data(batcher, node, [](int) { return true; });
  Transpose op;
  op.permutation.resize(seat.lift);
  for (const int axis : resolve<Transpose>(batcher, node)) op.permutation.push_back(axis + seat.lift);
  return batcher.emit(node, op, with_data_seated(batcher, node, seat),
                      std::ranges::find(op.permutation, seat.axis) - op.permutation.begin());
}

bool slice(Batcher& batcher, const Node& node) {
  const Shape& shape = batcher.shape(node.inputs[0]);
  std::vector<Slice::Range> ranges = resolve<Slice>(batcher, node);
  const Seat seat = seat_data(
      batcher, node, [&](int axis) { return ranges[axis].start == 0 && ranges[axis].count == shape[axis]; });
  ranges.insert(ranges.begin(), seat.lift, {0, 1, 1});
  ranges[seat.axis] = {0, 1, ranges[seat.axis].count * batcher.batch()};
  std::vector<ValueId> inputs{batcher.arrange(node.inputs[0], seat)};
  for (const Shape& list : slice_operands(ranges)) inputs.push_back(batcher.integers(list));
  return batcher.emit(node, node.op, inputs, seat.axis);
}

bool concat(Batcher& batcher, const Node& node) {
  const int own = axis_of<Concat>(batcher, node);
  const ValueId lead = largest_batched(batcher, node);
  const Seat seat = batcher.seat(lead, batcher.shape(lead), [&](int axis) { return axis != own; });
  Concat op;
  op.axis = own + seat.lift;
  std::vector<ValueId> inputs;
  for (const ValueId value : node.inputs) inputs.push_back(batcher.arrange(value, seat));
  return batcher.emit(node, op, inputs, seat.axis);
}

bool pad(Batcher& batcher, const Node& node) {
  const Pad::Amounts amounts = resolve<Pad>(batcher, node);
  const Seat seat =
      seat_data(batcher, node, [&](int axis) { return amounts.begin[axis] == 0 && amounts.end[axis] == 0; });
  Shape pads;
  for (const Shape& side : {amounts.begin, amounts.end}) {
    pads.insert(pads.end(), seat.lift, 0);
    pads.insert(pads.end(), side.begin(), side.end());
  }
  return batcher.emit(node, node.op,
                      {batcher.arrange(node.inputs[0], seat), batcher.integers(pads), node.input(2)},
                      seat.axis);
}

bool expand_or_tile(Batcher& batcher, const Node& node) {
  Shape to = batcher.shape(node.outputs[0]);
  Shape from = padded(batcher.shape(node.inputs[0]), to.size());
  const Seat seat = batcher.seat(node.inputs[0], from, [&](int axis) { return from[axis] == to[axis]; });
  from = seat.lifted(from);
  to = seat.lifted(to);
  if (node.as<Tile>() != nullptr) {
    std::ranges::transform(to, from, to.begin(), std::divides());
  } else {
    to[seat.axis] *= batcher.batch();
  }
  return batcher.emit(node, node.op, {batcher.arrange(node.inputs[0], from, seat.axis), batcher.integers(to)},
                      seat.axis);
}

/// Each image has indices into data of its own, which takes an index for every element.
bool gather_apart(Batcher& batcher, const Node& node, int own) {
  const Shape& shape = batcher.shape(node.inputs[0]);
  const std::int64_t outer = element_count(Shape(shape.begin(), shape.begin() + own));
  const std::int64_t inner = element_count(shape) / outer / shape[own];
  const std::int64_t count = element_count(batcher.shape(node.inputs[1]));
  const ValueId indices = batcher.add(node.name + "/indices", Expand(),
                                      {batcher.arrange(node.inputs[1], {1, 1, count, 1}, 0),
                                       batcher.integers({batcher.batch(), outer, count, inner})});
  GatherElements op;
  op.axis = 2;
  return batcher.emit(node, op, {batcher.arrange(node.inputs[0], {1, outer, shape[own], inner}, 0), indices},
                      0);
}

bool gather(Batcher& batcher, const Node& node) {
  const int own = axis_of<Gather>(batcher, node);
  const ValueId indices = node.inputs[1];
  if (batcher.is_shared(node.inputs[0])) {
    const Seat seat = batcher.seat(indices, batcher.shape(indices), [](int) { return true; });
    return batcher.emit(node, node.op, {node.inputs[0], batcher.arrange(indices, seat)}, own + seat.axis);
  }
  if (!batcher.is_shared(indices)) return gather_apart(batcher, node, own);
  const Seat seat = seat_data(batcher, node, [&](int axis) { return axis != own; });
  Gather op;
  op.axis = own + seat.lift;
  return batcher.emit(node, op, with_data_seated(batcher, node, seat),
                      seat.axis < op.axis ? seat.axis : seat.axis + rank_of(batcher, indices) - 1);
}

bool gather_elements(Batcher& batcher, const Node& node) {
  const int own = axis_of<GatherElements>(batcher, node);
  const ValueId lead = largest_batched(batcher, node);
  const Seat seat = batcher.seat(lead, batcher.shape(lead), [&](int axis) {
    return axis != own && batcher.shape(node.inputs[0])[axis] == batcher.shape(node.inputs[1])[axis];
  });
  GatherElements op;
  op.axis = own + seat.lift;
  return batcher.emit(
      node, op, {batcher.arrange(node.inputs[0], seat), batcher.arrange(node.inputs[1], seat)}, seat.axis);
}

bool resize(Batcher& batcher, const Node& node) {
  const Resize& op = *node.as<Resize>();
  const Shape& shape = batcher.shape(node.inputs[0]);
  const std::vector<Operand> operands = batcher.single().operands(node);
  const std::vector<int> axes =
      normalize_axes(op.axes.empty() ? first_integers(std::ssize(shape)) : op.axes, shape.size());
  std::vector<ValueId> inputs = node.inputs;
  if (const std::size_t first = std::ranges::find(axes, 0) - axes.begin(); first < axes.size()) {
    Shape sizes = integers_of(operands, 2, "sizes");
    if (sizes.empty() ? floats_of(operands, 1, "scales")[first] != 1
                      : sizes[first] != shape[0] || op.aspect != Resize::Aspect::stretch) {
      return false;
    }
    if (!sizes.empty()) {
      sizes[first] *= batcher.batch();
      inputs[2] = batcher.integers(sizes);
    }
  }
  inputs[0] = batcher.arrange(inputs[0], Seat());
  return batcher.emit(node, node.op, inputs, 0);
}

struct BatchRule {
  bool (*emit)(Batcher&, const Node&);
  /// The inputs after these must be the same for all images.
  std::size_t varying_inputs = 1;
};

constexpr std::size_t kAll = SIZE_MAX;

const std::map<std::string_view, BatchRule>& rules() {
  static const std::map<std::string_view, BatchRule> all{
      {"ArgReduce", {along_one_axis<ArgReduce>}},
      {"BoundedNms", {on_first_axis<2>, 2}},
      {"Concat", {concat, kAll}},
      {"Conv", {conv, kLayerResidual + 1}},
      {"ConvTranspose", {on_first_axis<1>}},
      {"Dense", {dense, kLayerResidual + 1}},
      {"Dequantize", {broadcasting<0>}},
      {"Expand", {expand_or_tile}},
      {"Gather", {gather, kAll}},
      {"GatherElements", {gather_elements, kAll}},
      {"GridSample", {on_first_axis<2>, 2}},
      {"LayerNorm", {layer_norm}},
      {"MatMul", {broadcasting<2>, kAll}},
      {"Pad", {pad}},
      {"Pointwise", {broadcasting<0>, kAll}},
      {"Pool", {on_first_axis<1>}},
      {"Quantize", {broadcasting<0>}},
      {"Reduce", {reduce}},
      {"Reshape", {reshape}},
      {"Resize", {resize}},
      {"SelectBoxes", {on_first_axis<3>, 3}},
      {"Slice", {slice}},
      {"Softmax", {along_one_axis<Softmax>}},
      {"Tile", {expand_or_tile}},
      {"TopK", {along_one_axis<TopK>}},
      {"Transpose", {transpose}},
  };
  return all;
}

}  // namespace

bool emit_batched(Batcher& batcher, const Node& node) {
  const auto found = rules().find(node.op->kind());
  if (found == rules().end()) return false;
  for (std::size_t index = found->second.varying_inputs; index < node.inputs.size(); ++index) {
    if (!batcher.is_shared(node.inputs[index])) return false;
  }
  return found->second.emit(batcher, node);
}

}  // namespace boxkiln::passes
