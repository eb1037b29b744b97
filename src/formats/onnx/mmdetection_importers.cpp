#include <cmath>

#include "base/convert.h"
#include "formats/onnx/node_reader.h"
#include "graph/ops/deform_conv.h"
#include "graph/ops/gather.h"
#include "graph/ops/mmdetection.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshape.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/sampling.h"
#include "graph/ops/selection.h"
#include "graph/ops/soft_nms.h"

// The operators of mmcv and mmdeploy, and their twins in the standard.
namespace boxkiln::onnx {
namespace {

/// An attribute that counts from 0 to `last`.
template <class Choice>
Choice numbered(NodeReader& node, const std::string& name, Choice last, std::int64_t otherwise = 0) {
  const std::int64_t value = node.integer(name, otherwise);
  if (value < 0 || value > static_cast<std::int64_t>(last)) {
    fail_unsupported("{} {} is not supported, only 0 to {}", name, value, static_cast<int>(last));
  }
  return static_cast<Choice>(value);
}

ValueId to_int64(NodeReader& node, ValueId value) {
  return node.cast(value, DataType::int64);
}

/// Along the last axis. Fails when it runs unless the widths add up.
Values split(NodeReader& node, ValueId value, const Shape& widths) {
  auto op = std::make_shared<Split>();
  op->axis = -1;
  op->parts = std::ssize(widths);
  return node.add_node(op, {value, node.list(widths)}, static_cast<int>(widths.size()));
}

ValueId column(NodeReader& node, ValueId rows, std::int64_t index) {
  Gather op;
  op.axis = 1;
  return node.add(op, {rows, node.scalar(static_cast<double>(index), DataType::int64)});
}

/// A box that is inside out becomes an empty one.
ValueId box_between(NodeReader& node, ValueId low, ValueId high) {
  Concat op;
  op.axis = -1;
  return node.add(op, {low, node.apply(Function::max, {low, high})});
}

/// Input 0, such that ONNX's IoU is mmcv's.
ValueId boxes_with_offset(NodeReader& node, bool centered) {
  const auto offset = static_cast<float>(numbered(node, "offset", 1));
  const ValueId grown = node.apply(
      Function::add, {node.input(0), node.constant(make_tensor<float>({4}, {0, 0, offset, offset}))});
  if (centered) return grown;
  const Values corners = split(node, grown, {2, 2});
  return box_between(node, corners[0], corners[1]);
}

Values import_mmcv_nms(NodeReader& node) {
  if (node.has("max_output_boxes_per_class")) return import_padded_nms(node);
  const ValueId boxes = node.add(Unsqueeze(), {boxes_with_offset(node, false), node.list({0})});
  const ValueId scores = node.add(Unsqueeze(), {node.input(1), node.list({0, 1})});
  const ValueId threshold = node.scalar(node.required<float>("iou_threshold"));
  return {column(node, node.add(NonMaxSuppression(), {boxes, scores, node.list({INT64_MAX}), threshold}), 2)};
}

Values import_soft_nms(NodeReader& node) {
  auto op = std::make_shared<SoftNms>();
  op->decay = numbered(node, "method", SoftNms::Decay::gaussian, 1);
  op->iou_threshold = node.required<float>("iou_threshold");
  op->sigma = node.get("sigma", op->sigma);
  op->least_score = node.required<float>("min_score");
  op->margin = static_cast<float>(numbered(node, "offset", 1));
  return node.add_node(op, {node.input(0), node.input(1)}, 2);
}

Values import_batched_nms(NodeReader& node) {
  auto op = std::make_shared<DetectionRows>();
  op->classes = node.required<std::int64_t>("num_classes");
  op->clip = node.flag("clip_boxes", true);
  ClassSuppression& suppression = op->suppression;
  suppression.background = node.integer("background_label_id", -1);
  suppression.score_threshold = node.required<float>("score_threshold");
  suppression.iou_threshold = node.required<float>("iou_threshold");
  suppression.keep = node.required<std::int64_t>("keep_topk");
  if (const std::int64_t top_k = node.integer("topk", 0); top_k > 0) suppression.top_k = top_k;
  suppression.check();
  node.ignore("is_normalized");
  const int count = node.flag("return_index") ? 3 : 2;
  Values outputs = node.add_node(op, {node.input(0), node.input(1)}, count);
  // The plugin writes int32, but the graph around it was traced with int64.
  for (int index = 1; index < count; ++index) {
    const ValueId narrow = std::exchange(outputs[index], to_int64(node, outputs[index]));
    node.output_as(outputs[index], narrow);
  }
  return outputs;
}

RoiAlign read_roi_align(NodeReader& node) {
  RoiAlign op;
  op.height = node.integer("output_height", 1);
  op.width = node.integer("output_width", 1);
  op.samples = std::max<std::int64_t>(node.integer("sampling_ratio", 0), 0);
  return op;
}

Values import_roi_align(NodeReader& node) {
  RoiAlign op = read_roi_align(node);
  op.scales = {node.get("spatial_scale", 1.0F)};
  if (node.choice("mode", {"avg", "max"}) == 1) op.mode = RoiAlign::Mode::max_of_corners;
  // PyTorch has written the attribute into older opsets too.
  const std::string name = "coordinate_transformation_mode";
  op.aligned =
      (node.opset() >= 16 || node.has(name)) && node.choice(name, {"half_pixel", "output_half_pixel"}) == 0;
  return {node.add(op, {node.input(0), node.input(1), node.input(2)})};
}

Values import_mmcv_roi_align(NodeReader& node) {
  RoiAlign op = read_roi_align(node);
  op.scales = {node.get("spatial_scale", 1.0F)};
  if (node.choice("mode", {"avg", "max"}) == 1) op.mode = RoiAlign::Mode::max;
  op.aligned = node.flag("aligned", true);
  const ValueId boxes = split(node, node.input(1), {1, 4})[1];
  return {node.add(op, {node.input(0), boxes, to_int64(node, column(node, node.input(1), 0))})};
}

/// A box goes up one level each time that the root of its area doubles, from twice `finest` on.
ValueId pyramid_levels(NodeReader& node, ValueId sizes, std::int64_t finest, std::size_t count) {
  constexpr double kRoundingRoom = 1e-6;
  const ValueId area = node.apply(Function::mul, {column(node, sizes, 0), column(node, sizes, 1)});
  const ValueId side = node.apply(Function::sqrt, {area});
  Values passed;
  for (int level = 1; level < count; ++level) {
    const ValueId bar = node.scalar(static_cast<double>(finest) * (std::ldexp(1.0, level) - kRoundingRoom));
    const ValueId step = to_int64(node, node.apply(Function::greater_equal, {side, bar}));
    passed.push_back(passed.empty() ? step : node.apply(Function::add, {passed.back(), step}));
  }
  return passed.empty() ? kNoValue : passed.back();
}

Values import_multi_level_roi_align(NodeReader& node) {
  RoiAlign op = read_roi_align(node);
  if (numbered(node, "pool_mode", 1, 1) == 0) op.mode = RoiAlign::Mode::max;
  op.aligned = node.flag("aligned", true);
  op.scales = node.required<std::vector<float>>("featmap_strides");
  for (float& scale : op.scales) scale = 1 / scale;
  const std::int64_t finest = node.integer("finest_scale", 56);
  if (finest < 1) fail_input("finest_scale must be positive, not {}", finest);
  if (const std::size_t maps = node.inputs().size() - 1; maps != op.scales.size()) {
    fail_input("it has {} feature maps, but {} strides", maps, op.scales.size());
  }

  Values parts = split(node, node.input(0), {1, 2, 2});
  const ValueId sizes = node.apply(Function::sub, {parts[2], parts[1]});
  if (const float factor = node.get("roi_scale_factor", 1.0F); factor > 0 && factor != 1) {
    const ValueId pixels = node.apply(Function::add, {sizes, node.scalar(1)});
    const ValueId growth = node.apply(Function::mul, {pixels, node.scalar((factor - 1) / 2)});
    parts[1] = node.apply(Function::sub, {parts[1], growth});
    parts[2] = node.apply(Function::add, {parts[2], growth});
  }
  Values inputs{node.input(1), box_between(node, parts[1], parts[2]),
                to_int64(node, column(node, parts[0], 0)),
                pyramid_levels(node, sizes, finest, op.scales.size())};
  for (std::size_t level = 1; level < op.scales.size(); ++level) inputs.push_back(node.input(level + 1));
  return {node.add(op, inputs)};
}

Values import_deform_conv(NodeReader& node) {
  DeformConv op;
  op.window = {node.get<Shape>("kernel_shape"), node.get<Shape>("strides"), node.get<Shape>("dilations"),
               node.get<Shape>("pads")};
  op.groups = node.integer("group", 1);
  op.offset_groups = node.integer("offset_group", 1);
  return {node.add(op, node.inputs())};
}

template <bool kModulated>
Values import_mmcv_deform_conv(NodeReader& node) {
  DeformConv op;
  op.window = {.strides = node.get<Shape>("stride"), .dilations = node.get<Shape>("dilation")};
  // mmdeploy writes each of the two numbers twice.
  const Shape pads = node.get("padding", Shape{0, 0});
  if (pads.size() != 2 && (pads.size() != 4 || pads[0] != pads[1] || pads[2] != pads[3])) {
    fail_input("padding [{}] is not one amount for the height and one for the width", join(pads));
  }
  op.window.pads = {pads.front(), pads.back(), pads.front(), pads.back()};
  op.groups = node.integer("groups", node.integer("group", 1));
  op.offset_groups = node.integer("deform_groups", node.integer("deformable_group", 1));
  node.ignore("im2col_step");
  node.ignore("bias");
  if (!kModulated) return {node.add(op, {node.input(0), node.input(2), node.input(1)})};
  return {node.add(op, {node.input(0), node.input(3), node.input(1), node.optional_input(4), node.input(2)})};
}

Values import_corner_pool(NodeReader& node) {
  enum class Side { top, bottom, left, right };
  const Side side = numbered(node, "mode", Side::right);
  RunningMax op;
  op.axis = side < Side::left ? 2 : 3;
  op.reverse = side == Side::top || side == Side::left;
  return {node.add(op, {node.input(0)})};
}

Values import_running_max(NodeReader& node) {
  RunningMax op;
  op.axis = node.required<std::int64_t>("dim");
  return {node.add(op, {node.input(0)})};
}

Values import_grid_sampler(NodeReader& node) {
  GridSample op;
  op.mode = numbered(node, "interpolation_mode", GridSample::Mode::nearest);
  op.padding = numbered(node, "padding_mode", GridSample::Padding::reflection);
  op.align_corners = node.flag("align_corners");
  return {node.add(op, node.inputs())};
}

Values import_grid_priors(NodeReader& node) {
  GridPriors op;
  op.stride_y = node.required<std::int64_t>("stride_h");
  op.stride_x = node.required<std::int64_t>("stride_w");
  return {node.add(op, node.inputs())};
}

Values import_gather_rows(NodeReader& node) {
  GatherRows op;
  op.element = node.element(node.input(0));
  return {node.add(op, node.inputs())};
}

}  // namespace

Values import_padded_nms(NodeReader& node) {
  PaddedNms op;
  op.center_boxes = node.flag("center_point_box");
  op.limit = node.integer("max_output_boxes_per_class", 0);
  op.iou_threshold = node.required<float>("iou_threshold");
  op.score_threshold = node.get("score_threshold", 0.0F);
  return {node.add(op, {boxes_with_offset(node, op.center_boxes), node.input(1)})};
}

Importers mmdetection_importers() {
  const Importer instance_norm = layer_importers().at("InstanceNormalization").import;
  const Importers custom{
      {"GatherTopk", import_gather_rows},
      {"GridPriorsTRT", import_grid_priors},
      {"MMCVCornerPool", import_corner_pool},
      {"MMCVDeformConv2d", import_mmcv_deform_conv<false>},
      {"MMCVInstanceNormalization", instance_norm},
      {"MMCVModulatedDeformConv2d", import_mmcv_deform_conv<true>},
      {"MMCVMultiLevelRoiAlign", import_multi_level_roi_align},
      {"MMCVRoiAlign", import_mmcv_roi_align},
      {"SoftNonMaxSuppression", import_soft_nms},
      {"TRTBatchedNMS", import_batched_nms},
      {"TRTInstanceNormalization", instance_norm},
      {"cummax", import_running_max},
      {"grid_sampler", import_grid_sampler},
  };
  Importers all{{"DeformConv", {import_deform_conv, "Two spatial axes"}},
                {"RoiAlign", import_roi_align},
                {"mmcv::NonMaxSuppression", import_mmcv_nms}};
  // Operators moved from one project to the other, and TensorRT looked them up by name alone.
  for (const auto& [name, importer] : custom) {
    for (const char* domain : {"", "mmcv::", "mmdeploy::"}) all.emplace(domain + name, importer);
  }
  return all;
}

}  // namespace boxkiln::onnx
