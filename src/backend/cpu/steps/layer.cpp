#include <numeric>

#include "backend/cpu/steps/planned_layer.h"
#include "backend/cpu/steps/steps.h"
#include "base/convert.h"
#include "graph/ops/convolution.h"
#include "graph/ops/layer.h"
#include "graph/ops/matmul.h"
#include "graph/ops/pool.h"

namespace boxkiln::cpu {
namespace {

/// A layer's constants as floats: [filters, channels, taps], and a bias for each filter.
struct Filters {
  Filters(const Graph& graph, const Node& node)
      : owner(convert(*graph.constant(node.inputs[kLayerWeights]), DataType::float32)),
        weights(owner.values<float>()),
        bias(for_each_filter(graph, node, kLayerBias, 0)) {
    // Sums of levels are scaled before their bias is added.
    if (multiplies_levels(node)) std::ranges::fill(bias, 0);
  }

  /// Appends the biases and then the weights of some vectors of filters, as the kernels read them.
  void pack(Index first_vector, Index vectors, Index taps, std::vector<float>& packed) const {
    const Index lanes = lanes_of(best_isa());
    const Index filters = std::ssize(bias);
    const Index terms = std::ssize(weights) / filters;
    const Index width = vectors * lanes;
    packed.resize(packed.size() + (1 + terms) * width);
    float* panel = packed.data() + packed.size() - (1 + terms) * width;
    for (Index lane = 0; lane < (filters < lanes ? filters : width); ++lane) {
      const Index filter = vector_start(first_vector + lane / lanes, filters, lanes) + lane % lanes;
      panel[lane] = bias[filter];
      for_each_term(filter, taps,
                    [&](Index term, float weight) { panel[(1 + term) * width + lane] = weight; });
    }
  }

  /// The same for one filter's dot product.
  void pack_alone(Index filter, Index taps, std::vector<float>& packed) const {
    packed.resize(packed.size() + lanes_of(best_isa()), bias[filter]);
    for_each_term(filter, taps, [&](Index, float weight) { packed.push_back(weight); });
  }

  template <class Action>
  void for_each_term(Index filter, Index taps, Action action) const {
    const Index terms = std::ssize(weights) / std::ssize(bias);
    const Index channels = terms / taps;
    for (Index tap = 0; tap < taps; ++tap) {
      for (Index channel = 0; channel < channels; ++channel) {
        action(tap * channels + channel, weights[filter * terms + channel * taps + tap]);
      }
    }
  }

  Tensor owner;
  std::span<const float> weights;
  std::vector<float> bias;
};

void add_channel_window(Builder& builder, const PlannedLayer& planned, ChannelWindowJob::Mode mode,
                        const View& weights = {}) {
  const Index rows = planned.output.shape[0] * planned.layer.rows.output;
  const Index terms = planned.output.size() * planned.taps();
  builder.add(
      {.tactic = kernel_tactic(weights ? "depthwise" : "pool"),
       .operands = {planned.input, planned.output, planned.residual, weights},
       .tasks =
           builder.tasks_for(static_cast<double>(terms) / std::min<Index>(planned.layer.channels, 8), rows),
       .run =
           [=](const Task& task) {
             execute(ChannelWindowJob{planned.bound(task), mode, task.data(weights), task.share(rows)});
           },
       .multiply_adds = weights ? terms : 0});
}

void add_depthwise(Builder& builder, const PlannedLayer& planned, const Filters& filters) {
  std::vector<float> packed;
  for (Index vector = 0; vector < ceil_div(planned.layer.filters, lanes_of(best_isa())); ++vector) {
    filters.pack(vector, 1, planned.taps(), packed);
  }
  const View weights = builder.add_aligned(packed);
  if (planned.finishing) return add_level_depthwise(builder, planned, weights);
  add_channel_window(builder, planned, ChannelWindowJob::Mode::convolve, weights);
}

std::vector<Panel> pack_panels(const PlannedLayer& planned, const Filters& filters,
                               std::vector<float>& packed) {
  const Layer& layer = planned.layer;
  const int lanes = lanes_of(best_isa());
  std::vector<Panel> panels;
  if (layer.filters < lanes / 2 && layer.channels % lanes == 0 && planned.input.strides[1] == 1) {
    for (Index filter = 0; filter < layer.filters; ++filter) {
      panels.push_back({filter, 0, std::ssize(packed)});
      filters.pack_alone(filter, planned.taps(), packed);
    }
    return panels;
  }
  const Index vectors = ceil_div(layer.filters, lanes);
  for (Index first = 0; first < vectors; first += panels.back().vectors) {
    const Index left = vectors - first;
    panels.push_back({first, static_cast<int>(left > 3 ? 2 : left), std::ssize(packed)});
    filters.pack(first, panels.back().vectors, planned.taps(), packed);
  }
  return panels;
}

std::vector<Index> term_offsets(const PlannedLayer& planned) {
  const Layer& layer = planned.layer;
  const Shape& strides = planned.input.strides;
  std::vector<Index> offsets;
  for (Index tap = 0; tap < planned.taps(); ++tap) {
    const Index corner = tap / layer.columns.kernel * layer.rows.dilation * strides[2] +
                         tap % layer.columns.kernel * layer.columns.dilation * strides[3];
    for (Index channel = 0; channel < layer.channels; ++channel)
      offsets.push_back(corner + channel * strides[1]);
  }
  return offsets;
}

constexpr Index kPixelUnit = 12;  // Whole tiles of 4 and 6 pixels.

/// How many pixels' sums wait in scratch space to be finished, in a layer with levels.
Index waiting_pixels(const PlannedLayer& planned) {
  constexpr Index kSums = 16 << 10;
  constexpr Index kUnit = 4 * kPixelUnit;
  return std::min(round_up(ceil_div(kSums, planned.layer.filters), kUnit), planned.pixels());
}

/// `job` refers to `layer`, whose output is moved to `sums`.
void convolve_and_finish(const Task& task, const PlannedLayer& planned, ConvolveJob job, Layer& layer,
                         float* sums) {
  const Finish finish = planned.finishing->bound(task);
  const Index filters = layer.filters;
  const Index row_size = layer.columns.output * filters;
  const Interval all = job.pixels;
  for (Index first = all.begin; first < all.end; first = job.pixels.end) {
    job.pixels = {first, std::min(first + waiting_pixels(planned), all.end)};
    layer.output = {sums - first * filters, layer.rows.output * row_size, row_size, filters};
    execute(job);
    execute(FinishJob{finish, sums, filters, job.pixels, {0, filters}});
  }
}

void add_convolution(Builder& builder, const PlannedLayer& planned, const Filters& filters) {
  std::vector<float> packed;
  const std::vector<Panel> panels = pack_panels(planned, filters, packed);
  const View weights = builder.add_aligned(packed);
  const std::vector<Index> offsets = term_offsets(planned);
  std::vector<Index> copied_offsets(offsets.size());
  std::iota(copied_offsets.begin(), copied_offsets.end(), 0);

  // Every thread reads all of what is not split, so the larger of the weights and the input is.
  const Index pixels = planned.pixels();
  const bool splits_filters = !planned.finishing && 2 * pixels < planned.layer.filters * planned.taps() &&
                              panels.size() >= 2 * builder.threads();
  const Index sums_bytes =
      planned.finishing
          ? round_up(waiting_pixels(planned) * planned.layer.filters * sizeof(float), kAlignment)
          : 0;
  const auto run = [=](const Task& task) {
    const Interval share = splits_filters ? task.share(std::ssize(panels)) : Interval{0, std::ssize(panels)};
    Layer layer = planned.bound(task);
    const ConvolveJob job{layer,
                          task.data(weights),
                          std::span(panels).subspan(share.begin, share.size()),
                          offsets,
                          copied_offsets.data(),
                          splits_filters ? Interval{0, pixels} : task.share(pixels, kPixelUnit),
                          reinterpret_cast<float*>(task.scratch + sums_bytes)};
    if (!planned.finishing) return execute(job);
    convolve_and_finish(task, planned, job, layer, reinterpret_cast<float*>(task.scratch));
  };
  const double cycles = static_cast<double>(pixels) * std::ssize(packed) / 12;
  const Index pieces = splits_filters ? builder.threads() : ceil_div(pixels, 4 * kPixelUnit);
  const auto is_padded = [](const Slide& slide) { return slide.pad_begin > 0 || slide.pad_end > 0; };
  const bool has_edges = is_padded(planned.layer.rows) || is_padded(planned.layer.columns);
  builder.add({.tactic = kernel_tactic(panels[0].vectors == 0 ? "dot" : "direct"),
               .operands = {planned.input, planned.output, planned.residual, weights},
               .tasks = builder.tasks_for(
                   cycles, std::max(pieces, std::min<Index>(builder.threads(), pixels / kPixelUnit))),
               .run = run,
               .scratch_bytes =
                   sums_bytes + (has_edges ? ConvolveJob::kEdgePixels * offsets.size() * sizeof(float) : 0),
               .multiply_adds = planned.output.size() * std::ssize(offsets)});
}

void add_layer(Builder& builder, const Node& node, PlannedLayer planned, const Epilogue& epilogue,
               bool is_depthwise) {
  planned.set_epilogue(builder, node, epilogue);
  if (is_depthwise) return add_depthwise(builder, planned, {builder.graph, node});
  if (!multiplies_levels(node)) return add_convolution(builder, planned, {builder.graph, node});
  add_level_convolution(builder, planned, *builder.graph.constant(node.inputs[kLayerWeights]));
}

bool is_depthwise(const Conv& op, const Shape& weights) {
  return op.groups > 1 && op.groups == weights[0] && weights[1] == 1;
}

/// Rows of [..., C] as one line of pixels. Empty unless the rows are evenly spaced.
View as_pixels(const View& view) {
  const auto rows = view.reshaped({1, 1, view.size() / view.shape.back(), view.shape.back()});
  return rows ? rows->permuted({0, 3, 1, 2}) : View{};
}

void lower_dense(Builder& builder, const Node& node, const Dense& op) {
  const auto rows_of = [&](ValueId value) {
    if (value == kNoValue) return View{};
    const View pixels = as_pixels(builder.view(value));
    return pixels && pixels.is_adjacent_along(1) ? pixels : as_pixels(builder.dense(value));
  };
  const View input = rows_of(node.inputs[kLayerData]);
  const View residual = rows_of(node.input(kLayerResidual));
  const Shape line{1, input.shape[3]};
  const WindowGeometry geometry{line, line, {1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
  add_layer(builder, node, {geometry, input, as_pixels(builder.place_dense(node.outputs[0])), residual},
            op.epilogue, /*is_depthwise=*/false);
}

void lower_conv(Builder& builder, const Node& node, const Conv& op) {
  const ValueId data = node.inputs[kLayerData];
  // Many channels far apart would crowd the same cache sets.
  constexpr Index kMostPlanes = 16;
  const View given = builder.view(data);
  const bool reads_in_place =
      op.groups == 1 && !multiplies_levels(node) && (given.shape[1] <= kMostPlanes || given.strides[1] <= 4);
  const View input = reads_in_place ? given : builder.adjacent_along(data, 1);
  const View residual = builder.adjacent_along(node.input(kLayerResidual), 1);
  const View output = builder.place_adjacent_along(node.outputs[0], 1);
  add_layer(builder, node, {op.geometry(builder.graph.operands(node)), input, output, residual}, op.epilogue,
            is_depthwise(op, builder.graph.shape(node.inputs[kLayerWeights])));
}

}  // namespace

bool has_constant_parameters(const Graph& graph, const Node& node) {
  return std::ranges::all_of(
      std::array{kLayerWeights, kLayerBias, kLayerScales, kLayerOutputSteps}, [&](LayerInput input) {
        return node.input(input) == kNoValue || graph.constant(node.input(input)) != nullptr;
      });
}

bool has_safe_sums(const Graph& graph, const Node& node) {
  const Tensor& weights = *graph.constant(node.inputs[kLayerWeights]);
  const Index terms = weights.size() / weights.shape()[0];
  constexpr Index kLargestTotal = INT32_MAX / UINT8_MAX;
  if (terms * -INT8_MIN <= kLargestTotal) return true;
  for (Index first = 0; first < weights.size(); first += terms) {
    Index total = 0;
    for (const std::int8_t level : weights.values<std::int8_t>().subspan(first, terms))
      total += std::abs(level);
    if (total > kLargestTotal) return false;
  }
  return true;
}

bool has_layer_kernel(const Graph& graph, const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr && !node.as<Dense>()) return false;
  if (!has_constant_parameters(graph, node)) return false;
  const Shape& shape = graph.shape(node.inputs[kLayerWeights]);
  if (multiplies_levels(node)) return shape.size() <= 4 && has_safe_sums(graph, node);
  return conv == nullptr || (shape.size() == 4 && (conv->groups == 1 || is_depthwise(*conv, shape)));
}

bool lower_layer(Builder& builder, const Node& node) {
  if (!has_layer_kernel(builder.graph, node)) return false;
  if (const auto* conv = node.as<Conv>()) {
    lower_conv(builder, node, *conv);
  } else {
    lower_dense(builder, node, *node.as<Dense>());
  }
  return true;
}

bool lower_pool(Builder& builder, const Node& node) {
  using Mode = ChannelWindowJob::Mode;
  const auto* op = node.as<Pool>();
  if (op == nullptr || builder.graph.type(node.inputs[0]).rank() != 4) return false;
  const View input = builder.adjacent_along(node.inputs[0], 1);
  const PlannedLayer planned(op->geometry(builder.graph.operands(node)), input,
                             builder.place_adjacent_along(node.outputs[0], 1));
  const Mode average = op->count_padding ? Mode::average_with_padding : Mode::average;
  if (is_eight_bit(input.element)) {
    add_level_pool(builder, planned);
  } else {
    add_channel_window(builder, planned, op->mode == Pool::Mode::max ? Mode::max : average);
  }
  return true;
}

}  // namespace boxkiln::cpu
