#include "passes/levels/grid.h"

#include <utility>

#include "base/convert.h"
#include "graph/indexing.h"
#include "graph/ops/convolution.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/pool.h"
#include "graph/ops/quantize.h"
#include "graph/ops/reshape.h"
#include "graph/ops/sampling.h"

// Functions that give steps give the undefined tensor when there are none that would do.
namespace boxkiln::passes {
namespace {

/// Steps are for channels, so a table larger than this is not worth following.
constexpr std::int64_t kMostSteps = 1 << 16;

/// False if `step` holds another one already.
bool claim(float& step, float wanted) {
  if (std::isnan(step)) step = wanted;
  return std::isnan(wanted) || step == wanted;
}

/// Position i on `axis` comes from position `sources[i]` of `size`, or from none if that is out of range.
Tensor steps_of_sources(Tensor steps, int axis, const Shape& sources, std::int64_t size) {
  if (!steps) return {};
  Shape shape = steps.shape();
  const auto is_inside = [&](std::int64_t source) { return source >= 0 && source < size; };
  if (shape[axis] == 1) {
    // Other readers may want other steps for what this one leaves out.
    if (std::ranges::count_if(sources, is_inside) >= size || steps.size() * size > kMostSteps) return steps;
    shape[axis] = std::ssize(sources);
    steps = broadcast_to(steps, shape);
  }
  const Lanes from(shape, axis);
  shape[axis] = size;
  const Lanes to(shape, axis);
  Tensor result(DataType::float32, shape);
  const std::span<float> claimed = result.values<float>();
  const std::span<const float> wanted = std::as_const(steps).values<float>();
  std::ranges::fill(claimed, NAN);
  for (std::int64_t lane = 0; lane < from.count(); ++lane) {
    for (std::int64_t i = 0; i < from.length; ++i) {
      if (is_inside(sources[i]) && !claim(claimed[to.offset(lane, sources[i])], wanted[from.offset(lane, i)]))
        return {};
    }
  }
  return result;
}

Shape counted_from(std::int64_t start, std::int64_t count, std::int64_t step = 1) {
  Shape positions(count);
  for (std::int64_t i = 0; i < count; ++i) positions[i] = start + i * step;
  return positions;
}

/// The steps of a tensor of shape `from`, for the same elements under shape `to`.
Tensor reshaped_steps(const Tensor& steps, const Shape& from, const Shape& to) {
  Shape shape(to.size(), 1);
  if (steps.size() == 1) return steps.reshaped(shape);
  // Element i has step (i / inner) % length of a list.
  Shape span = steps.shape();
  int first = 0;
  int last = static_cast<int>(span.size()) - 1;
  while (span[first] == 1) ++first;
  while (span[last] == 1) --last;
  std::copy(from.begin() + first, from.begin() + last + 1, span.begin() + first);
  const Lanes lanes(from, first, last);

  const Shape strides = dense_strides(to);
  int end = 0;
  while (lanes.inner % strides[end] != 0) ++end;
  int begin = end;
  while (strides[begin] * to[begin] % (lanes.length * lanes.inner) != 0) --begin;
  std::copy(to.begin() + begin, to.begin() + end + 1, shape.begin() + begin);
  if (element_count(shape) > kMostSteps) return {};

  const std::vector<float> list = to_floats(broadcast_to(steps, span));
  Tensor result(DataType::float32, shape);
  for (std::int64_t i = 0; float& step : result.values<float>())
    step = list[i++ * strides[end] / lanes.inner % lanes.length];
  return result;
}

Tensor steps_before_gather(const Graph& graph, const Node& node, const Tensor& steps) {
  const Shape& data = graph.shape(node.inputs[0]);
  const int axis = normalize_axis(node.as<Gather>()->axis, data.size());
  Shape sources = to_integers(*graph.constant(node.inputs[1]));
  for (std::int64_t& source : sources) source += source < 0 ? data[axis] : 0;
  Shape picked = data;
  picked[axis] = std::ssize(sources);
  return steps_of_sources(reshaped_steps(steps, graph.shape(node.outputs[0]), picked), axis, sources,
                          data[axis]);
}

/// For each axis, where the output's positions are in the input of a Concat, Slice, Pad or Resize.
std::vector<Shape> sources_of(const Graph& graph, const Node& node, std::size_t input) {
  const Shape& output = graph.shape(node.outputs[0]);
  std::vector<Shape> sources;
  if (const auto* op = node.as<Resize>()) {
    for (const Resize::Taps& taps : op->resolve(graph.operands(node)))
      sources.emplace_back(taps.index.begin(), taps.index.end());
  } else if (const auto* op = node.as<Slice>()) {
    for (const Slice::Range& range : op->resolve(graph.operands(node)))
      sources.push_back(counted_from(range.start, range.count, range.step));
  } else {
    Shape before(output.size());
    if (const auto* op = node.as<Concat>()) {
      const int axis = normalize_axis(op->axis, output.size());
      for (const ValueId part : std::span(node.inputs).first(input)) before[axis] += graph.shape(part)[axis];
    } else {
      before = node.as<Pad>()->resolve(graph.operands(node)).begin;
    }
    for (std::size_t axis = 0; axis < output.size(); ++axis)
      sources.push_back(counted_from(-before[axis], output[axis]));
  }
  return sources;
}

Tensor steps_before(const Graph& graph, const Node& node, std::size_t input, Tensor steps) {
  const Shape& data = graph.shape(node.inputs[input]);
  if (node.as<Reshape>()) return reshaped_steps(steps, graph.shape(node.outputs[0]), data);
  if (node.as<Gather>()) return steps_before_gather(graph, node, steps);
  if (node.as<Pool>()) return size_before(steps.shape(), 2) == steps.size() ? steps : Tensor();
  if (const auto* op = node.as<Transpose>()) {
    Transpose back;
    back.permutation.resize(data.size());
    for (std::int64_t to = 0; const int from : op->resolve(graph.operands(node)))
      back.permutation[from] = to++;
    return back.evaluate({&steps, 1})[0];
  }
  for (int axis = 0; const Shape& sources : sources_of(graph, node, input)) {
    steps = steps_of_sources(steps, axis, sources, data[axis]);
    ++axis;
  }
  return steps;
}

}  // namespace

bool Grid::operator==(const Grid& other) const {
  return levels == other.levels && steps.shape() == other.steps.shape() &&
         std::ranges::equal(steps.bytes(), other.steps.bytes());
}

std::optional<Grid> grid_of(const Graph& graph, const Node* node) {
  if (node == nullptr || !(node->as<Quantize>() || node->as<Dequantize>())) return {};
  const Tensor* steps = graph.constant(node->inputs[1]);
  const std::optional<TensorType>& data = graph.values[node->inputs[0]].type;
  if (steps == nullptr || !data || data->size() == 0) return {};
  Shape shape = steps->shape();
  shape.insert(shape.begin(), data->shape.size() - shape.size(), 1);
  const auto* op = node->as<Quantize>();
  return settled({op != nullptr ? op->levels : Levels{data->element, node->as<Dequantize>()->zero},
                  steps->reshaped(shape)});
}

Grid settled(Grid grid) {
  for (int axis = 0; axis < std::ssize(grid.steps.shape()); ++axis) {
    if (const Tensor one = steps_of_sources(grid.steps, axis, Shape(grid.steps.shape()[axis], 0), 1))
      grid.steps = one;
  }
  grid.steps = grid.steps.clone();
  std::ranges::replace_if(
      grid.steps.values<float>(), [](float step) { return std::isnan(step); }, 1.0F);
  return grid;
}

std::optional<Grid> merged(const Grid& a, const Grid& b) {
  const Shape shape = broadcast_shapes(a.steps.shape(), b.steps.shape());
  if (a.levels != b.levels || element_count(shape) > kMostSteps) return {};
  Tensor steps = broadcast_to(a.steps, shape).clone();
  const std::vector<float> others = to_floats(broadcast_to(b.steps, shape));
  for (auto other = others.begin(); float& step : steps.values<float>()) {
    if (!claim(step, *other++)) return {};
  }
  return Grid{a.levels, steps};
}

bool can_take_levels(const Graph& graph, const Node& node) {
  if (!node.as<Dense>() && !node.as<Conv>()) return false;
  const Tensor* weights = graph.constant(node.inputs[kLayerWeights]);
  return weights != nullptr && (node.as<Dense>() || weights->shape().size() == 4) &&
         (node.input(kLayerBias) == kNoValue || graph.constant(node.inputs[kLayerBias]));
}

bool can_write_levels(const Graph& graph, const Node& node, const Grid& grid) {
  return can_take_levels(graph, node) &&
         grid.varies_only_along(node.as<Dense>() ? graph.type(node.outputs[0]).rank() - 1 : 1);
}

bool commutes_with_rounding(const Graph& graph, const Node& node) {
  const auto has_elements = [&](ValueId value) {
    return value != kNoValue && graph.values[value].type && graph.type(value).size() > 0;
  };
  if (!has_elements(node.input(0)) || !has_elements(node.outputs[0])) return false;
  for (std::size_t index = 1; index < node.inputs.size(); ++index) {
    const ValueId value = node.inputs[index];
    if (node.as<Concat>() ? !has_elements(value) : value != kNoValue && !graph.constant(value)) return false;
  }
  if (const auto* op = node.as<Pool>()) return op->mode == Pool::Mode::max;
  if (const auto* op = node.as<Resize>()) return op->mode == Resize::Mode::nearest;
  if (const auto* op = node.as<Pad>()) {
    const Tensor* filler = graph.constant(node.input(2));
    return op->mode == Pad::Mode::constant &&
           (filler == nullptr || is_eight_bit(filler->type()) || to_floats(*filler)[0] == 0);
  }
  return node.as<Concat>() || node.as<Slice>() || node.as<Reshape>() || node.as<Transpose>() ||
         node.as<Gather>();
}

std::size_t data_inputs_of(const Node& node) {
  return node.as<Concat>() ? node.inputs.size() : 1;
}

std::optional<Grid> grid_before(const Graph& graph, const Node& node, std::size_t input, Grid grid) {
  grid.steps = steps_before(graph, node, input, grid.steps);
  return grid.steps ? std::optional(grid) : std::nullopt;
}

}  // namespace boxkiln::passes
