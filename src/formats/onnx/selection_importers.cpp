#include "base/convert.h"
#include "base/lower_case.h"
#include "formats/onnx/node_reader.h"
#include "graph/ops/gather.h"
#include "graph/ops/levels.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/sampling.h"
#include "graph/ops/selection.h"
#include "graph/ops/unique.h"

// Operators that pick or sample elements. Lists of choices are in the order of the enums that they give.
namespace boxkiln::onnx {
namespace {

/// Levels are blended as floats and truncated, as in ONNX Runtime, whose quantiser writes such nodes.
Values resized(NodeReader& node, const Resize& op, Values inputs) {
  const DataType element = node.element(inputs[0]);
  if (op.mode != Resize::Mode::linear || !is_eight_bit(element)) return {node.add(op, inputs)};
  inputs[0] = node.cast(inputs[0], DataType::float32);
  return {node.cast(node.add(op, inputs), element)};
}

/// Upsample, and Resize before opset 11.
Values import_upsample(NodeReader& node) {
  Resize op;
  op.mode = node.choice("mode", {"nearest", "linear", "bilinear"}) == 0 ? Resize::Mode::nearest
                                                                        : Resize::Mode::linear;
  op.coordinates = Resize::Coordinates::asymmetric;
  op.rounding = Resize::Rounding::ceil_when_shrinking;
  if (node.opset() >= 9) return resized(node, op, {node.input(0), node.input(1)});
  const auto scales = node.required<std::vector<float>>("scales");
  return resized(node, op, {node.input(0), node.constant(make_tensor({std::ssize(scales)}, scales))});
}

/// Frameworks and ONNX Runtime align corners with a size that is rounded down, but ONNX's own reference with
/// the exact one. Only the file's origin tells which is meant.
bool is_from_a_framework(const std::string& origin) {
  const std::string producer = lower_case(origin);
  constexpr std::array kExporters{"pytorch", "tf2onnx", "keras2onnx", "paddle", "boxkiln", "onnx.quantize"};
  return std::ranges::any_of(kExporters, [&](const char* name) { return producer.starts_with(name); });
}

Values import_resize(NodeReader& node) {
  if (node.opset() < 11) return import_upsample(node);
  Resize op;
  op.mode = static_cast<Resize::Mode>(node.choice("mode", {"nearest", "linear", "cubic"}));
  const int coordinates =
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                   "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  op.rounding = static_cast<Resize::Rounding>(
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  op.aspect = static_cast<Resize::Aspect>(
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  op.axes = node.get<Shape>("axes");
  op.cubic_coefficient = node.get("cubic_coeff_a", op.cubic_coefficient);
  op.exclude_outside = node.flag("exclude_outside");
  op.antialias = node.flag("antialias");
  const float outside = node.get("extrapolation_value", 0.0F);
  if (coordinates > static_cast<int>(Resize::Coordinates::tf_half_pixel_for_nn)) {
    CropAndResize crop;
    crop.resize = op;
    crop.outside = outside;
    return {node.add(crop, {node.input(0), node.optional_input(2), node.optional_input(3), node.input(1)})};
  }
  op.coordinates = static_cast<Resize::Coordinates>(coordinates);
  op.whole_sizes_only =
      op.coordinates == Resize::Coordinates::align_corners && !is_from_a_framework(node.draft().producer);
  return resized(node, op, {node.input(0), node.optional_input(2), node.optional_input(3)});
}

Values import_grid_sample(NodeReader& node) {
  GridSample op;
  op.mode = static_cast<GridSample::Mode>(node.opset() < 20
                                              ? node.choice("mode", {"bilinear", "nearest", "bicubic"})
                                              : node.choice("mode", {"linear", "nearest", "cubic"}));
  op.padding =
      static_cast<GridSample::Padding>(node.choice("padding_mode", {"zeros", "border", "reflection"}));
  op.align_corners = node.flag("align_corners");
  return {node.add(op, node.inputs())};
}

Values import_gather_nd(NodeReader& node) {
  GatherND op;
  op.batch_axes = node.integer("batch_dims", 0);
  return {node.add(op, node.inputs())};
}

template <class Scatter>
Values import_scatter(NodeReader& node) {
  Scatter op;
  if constexpr (std::is_same_v<Scatter, ScatterElements>) op.axis = node.integer("axis", 0);
  op.mode = static_cast<ScatterMode>(node.choice("reduction", {"none", "add", "mul", "max", "min"}));
  return {node.add(op, node.inputs())};
}

template <bool kLargest>
Values import_arg_reduce(NodeReader& node) {
  ArgReduce op;
  op.largest = kLargest;
  op.axis = node.integer("axis", 0);
  op.keep_dims = node.flag("keepdims", true);
  op.last_on_tie = node.flag("select_last_index");
  return {node.add(op, node.inputs())};
}

Values import_top_k(NodeReader& node) {
  auto op = std::make_shared<TopK>();
  op->axis = node.integer("axis", -1);
  op->largest = node.flag("largest", true);
  node.ignore("sorted");
  const ValueId count = node.opset() < 10 ? node.list({node.required<std::int64_t>("k")}) : node.input(1);
  return node.add_node(op, {node.input(0), count}, 2);
}

Values import_nms(NodeReader& node) {
  if (node.has("iou_threshold")) return import_padded_nms(node);
  NonMaxSuppression op;
  op.center_boxes = node.flag("center_point_box");
  return {node.add(op, node.inputs())};
}

/// Input 0, which is made a list unless there is an axis.
ValueId data_for_axis(NodeReader& node) {
  return node.has("axis") ? node.input(0) : node.reshape(node.input(0), node.list({-1}));
}

Values import_compress(NodeReader& node) {
  const ValueId kept = node.add(Squeeze(), {node.add(NonZero(), {node.input(1)}), node.list({0})});
  return {node.gather(data_for_axis(node), kept, node.integer("axis", 0))};
}

Values import_unique(NodeReader& node) {
  const auto op = std::make_shared<Unique>();
  op->axis = node.integer("axis", 0);
  op->sorted = node.flag("sorted", true);
  return node.add_node(op, {data_for_axis(node)}, 4);
}

}  // namespace

Importers selection_importers() {
  constexpr std::string_view kCounted = "The size of its result depends on data";
  constexpr std::string_view kScattered = "Runs on the host, unless it replaces elements at constant indices";
  return {
      {"ArgMax", import_arg_reduce<true>},
      {"ArgMin", import_arg_reduce<false>},
      {"Compress", {import_compress, kCounted}},
      {"Gather", import_with_axis<Gather>},
      {"GatherElements", import_with_axis<GatherElements>},
      {"GatherND", import_gather_nd},
      {"GridSample",
       {import_grid_sample, "Cubic runs on the host. So do 1 or 3 spatial axes, which `convert` refuses"}},
      {"NonMaxSuppression", {import_nms, kCounted}},
      {"NonZero", {import_plain<NonZero>, kCounted}},
      {"Resize",
       {import_resize,
        "Integers only with `nearest`, or 8-bit ones with `linear`, which truncates. `tf_crop_and_resize` "
        "runs on the host. `align_corners` with scales "
        "that give a fractional size is read as PyTorch, TensorFlow and Paddle do in their own exports, and "
        "refused in other files"}},
      {"Scatter", {import_scatter<ScatterElements>, kScattered}},
      {"ScatterElements", {import_scatter<ScatterElements>, kScattered}},
      {"ScatterND", {import_scatter<ScatterND>, kScattered}},
      {"TopK", {import_top_k, "int64 runs on the host"}},
      {"Unique", {import_unique, kCounted}},
      {"Upsample", import_upsample},
  };
}

}  // namespace boxkiln::onnx
