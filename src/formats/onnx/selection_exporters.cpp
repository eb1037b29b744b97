#include "base/convert.h"
#include "formats/onnx/node_exporter.h"
#include "graph/ops/gather.h"
#include "graph/ops/roi_pool.h"
#include "graph/ops/sampling.h"
#include "graph/ops/selection.h"
#include "graph/ops/unique.h"

// Operators that pick or sample elements.
namespace boxkiln::onnx {
namespace {

template <class T>
Names export_gather(NodeExporter& node) {
  return {node.add(std::string(node.op<T>().kind()), node.inputs(), {{"axis", node.op<T>().axis}})};
}

Names export_gather_nd(NodeExporter& node) {
  return {node.add("GatherND", {node.input(0), node.indices_input(1)},
                   {{"batch_dims", node.op<GatherND>().batch_axes}})};
}

template <class Scatter>
Names export_scatter(NodeExporter& node) {
  const auto& op = node.op<Scatter>();
  Settings settings{choice("reduction", op.mode, {"none", "add", "mul", "max", "min"})};
  if constexpr (std::is_same_v<Scatter, ScatterElements>) settings.push_back({"axis", op.axis});
  return {node.add(std::string(op.kind()), {node.input(0), node.indices_input(1), node.input(2)}, settings)};
}

Names export_top_k(NodeExporter& node) {
  const auto& op = node.op<TopK>();
  return node.add_node("TopK", {node.input(0), node.list_input(1)}, 2,
                       {{"axis", op.axis}, flag("largest", op.largest)});
}

Names export_unique(NodeExporter& node) {
  const auto& op = node.op<Unique>();
  return node.add_node("Unique", node.inputs(), 4, {{"axis", op.axis}, flag("sorted", op.sorted)});
}

Names export_grid_sample(NodeExporter& node) {
  const auto& op = node.op<GridSample>();
  if (node.is_typed() && node.shape(0).size() != 4)
    fail_unsupported("the opset that is written samples only pictures");
  return {node.add("GridSample", node.inputs(),
                   {choice("mode", op.mode, {"bilinear", "nearest", "bicubic"}),
                    choice("padding_mode", op.padding, {"zeros", "border", "reflection"}),
                    flag("align_corners", op.align_corners)})};
}

/// Sums the taps along one axis of a tensor that has `later_axes` after it.
std::string filter_along(NodeExporter& node, const std::string& data, int later_axes,
                         const Resize::Taps& taps) {
  const std::int64_t size = std::ssize(taps.index) / taps.count;
  const Settings axis{{"axis", std::int64_t{-1 - later_axes}}};
  if (taps.count == 1)
    return node.add("Gather", {data, node.constant(make_tensor({size}, taps.index))}, axis);
  const std::string picked =
      node.add("Gather", {data, node.constant(make_tensor({size, taps.count}, taps.index))}, axis);
  Shape sizes{size, taps.count};
  sizes.resize(2 + later_axes, 1);
  const std::string terms = node.add("Mul", {picked, node.constant(make_tensor(sizes, taps.weight))});
  return node.add("ReduceSum", {terms, node.list({-1 - later_axes})}, {flag("keepdims", false)});
}

/// For what later opsets dropped. It needs shapes.
Names resize_by_gathering(NodeExporter& node) {
  const std::vector<Resize::Taps> axes = node.op<Resize>().resolve(node.operands());
  std::string data = node.input(0);
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    if (axes[axis].count > 1 || std::ssize(axes[axis].index) != node.shape(0)[axis])
      data = filter_along(node, data, static_cast<int>(axes.size()) - 1 - axis, axes[axis]);
  }
  return {data};
}

std::string write_resize(NodeExporter& node, const Resize& op, const Names& data_and_region,
                         const std::string& scales, Settings settings) {
  const bool has_sizes = node.has_input(2) && (node.known(2) == nullptr || node.known(2)->size() > 0);
  settings.insert(settings.end(),
                  {choice("mode", op.mode, {"nearest", "linear", "cubic"}),
                   choice("nearest_mode", op.rounding,
                          {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "floor"}),
                   choice("keep_aspect_ratio_policy", op.aspect, {"stretch", "not_larger", "not_smaller"}),
                   {"axes", op.axes},
                   {"cubic_coeff_a", op.cubic_coefficient},
                   flag("exclude_outside", op.exclude_outside),
                   flag("antialias", op.antialias)});
  return node.add(
      "Resize",
      {data_and_region[0], data_and_region[1], has_sizes ? "" : scales, has_sizes ? node.list_input(2) : ""},
      settings);
}

std::string write_resize(NodeExporter& node, Resize::Rounding rounding, const std::string& data,
                         const std::string& scales) {
  Resize op = node.op<Resize>();
  op.rounding = rounding;
  return write_resize(
      node, op, {data, ""}, scales,
      {choice("coordinate_transformation_mode", op.coordinates,
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"})});
}

Names export_crop_and_resize(NodeExporter& node) {
  const auto& op = node.op<CropAndResize>();
  return {write_resize(
      node, op.resize, {node.input(0), node.input(3)}, node.input(1),
      {{"coordinate_transformation_mode", "tf_crop_and_resize"}, {"extrapolation_value", op.outside}})};
}

Names export_roi_pool(NodeExporter& node) {
  const auto& op = node.op<RoiPool>();
  return {node.add("MaxRoiPool", node.inputs(),
                   {{"pooled_shape", Shape{op.height, op.width}}, {"spatial_scale", op.scale}})};
}

Names export_resize(NodeExporter& node) {
  using enum Resize::Rounding;
  const auto& op = node.op<Resize>();
  if (op.coordinates == Resize::Coordinates::tf_half_pixel_for_nn) return resize_by_gathering(node);
  const bool only_grows =
      node.known(1) != nullptr &&
      std::ranges::all_of(to_floats(*node.known(1)), [](float scale) { return scale >= 1; });
  if (op.mode != Resize::Mode::nearest || op.rounding != ceil_when_shrinking ||
      (only_grows && !node.has_input(2)))
    return {write_resize(node, op.rounding, node.input(0), node.input(1))};
  if (node.has_input(2)) return resize_by_gathering(node);
  const std::string shrunk =
      write_resize(node, ceil, node.input(0), node.add("Min", {node.input(1), node.scalar(1)}));
  return {write_resize(node, floor, shrunk, node.add("Max", {node.input(1), node.scalar(1)}))};
}

}  // namespace

Exporters selection_exporters() {
  return {
      {"CropAndResize", export_crop_and_resize},
      {"Gather", export_gather<Gather>},
      {"GatherElements", export_gather<GatherElements>},
      {"GatherND", export_gather_nd},
      {"GridSample", export_grid_sample},
      {"NonZero", [](NodeExporter& node) { return Names{node.add("NonZero", node.inputs())}; }},
      {"Resize", export_resize},
      {"RoiPool", export_roi_pool},
      {"ScatterElements", export_scatter<ScatterElements>},
      {"ScatterND", export_scatter<ScatterND>},
      {"TopK", export_top_k},
      {"Unique", export_unique},
  };
}

}  // namespace boxkiln::onnx
