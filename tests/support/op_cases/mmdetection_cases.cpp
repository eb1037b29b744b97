#include "graph/ops/deform_conv.h"
#include "graph/ops/mmdetection.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/soft_nms.h"
#include "support/op_cases/table.h"

namespace boxkiln::testing {
namespace {

/// Corners in [..., 4]. Some boxes reach outside a picture of 48 pixels, and some are inside out.
ValueId boxes(Sketch& s, const Shape& shape) {
  Tensor corners = whole_numbers(DataType::float32, shape, -2, 30);
  const std::span<float> values = corners.values<float>();
  for (std::size_t at = 0; at < values.size(); ++at) values[at] += at % 4 < 2 ? -4.3125F : values[at - 2];
  return s.input(corners);
}

ValueId pool_boxes(Sketch& s, RoiAlign op, const std::vector<ValueId>& maps, std::int64_t count = 23) {
  op.height = 3;
  op.width = 4;
  op.scales = {0.25F, 0.125F, 0.0625F};
  op.scales.resize(maps.size());
  std::vector operands{maps[0], boxes(s, {count, 4}), s.input(whole_numbers(DataType::int64, {count}, 0, 1))};
  if (maps.size() > 1) operands.push_back(s.input(whole_numbers(DataType::int32, {count}, -1, 3, 1)));
  operands.insert(operands.end(), maps.begin() + 1, maps.end());
  return s.add(op, operands);
}

void add_roi_aligns(CaseTable& table) {
  table.prefix = "roi_align";
  for (int variant = 0; variant < 12; ++variant) {
    RoiAlign op;
    op.mode = static_cast<RoiAlign::Mode>(variant / 4);
    op.samples = variant & 2;
    op.aligned = variant % 2 == 1;
    table.add(text("mode{}_samples{}{}", variant / 4, op.samples, op.aligned ? "_aligned" : ""),
              {2, 5, 9, 11}, [=](Sketch& s, ValueId x) { return pool_boxes(s, op, {x}); });
  }
  table.add_in_both_layouts("many_channels", {2, 20, 9, 11},
                            [](Sketch& s, ValueId x) { return pool_boxes(s, {}, {x}); });
  table.add("pyramid_head", {2, 8, 12, 12}, [](Sketch& s, ValueId x) {
    std::vector maps{s.conv(x, 64)};
    while (maps.size() < 3) maps.push_back(padded_conv(s, maps.back(), 64, 3, 2));
    return linear(s, s.reshape(pool_boxes(s, {}, maps, 400), {400, -1}), 16);
  });
  table.add("no_boxes", {2, 3, 4, 4}, [](Sketch& s, ValueId x) { return pool_boxes(s, {}, {x}, 0); });
}

void add_deformable_convolutions(CaseTable& table) {
  table.prefix = "deform_conv";
  for (const std::int64_t groups : {1, 2}) {
    table.add_in_both_layouts(text("groups{}", groups), {2, 16, 9, 70}, [=](Sketch& s, ValueId x) {
      DeformConv op;
      op.window = square_window(3, groups);
      op.groups = op.offset_groups = groups;
      const ValueId offsets = s.input({2, 18 * groups, ceil_div(9, groups), 70 / groups}, 3);
      std::vector operands{x, s.weights({24, 16 / groups, 3, 3}, 0.2F), offsets};
      if (groups == 1) operands.insert(operands.end(), {s.weights({24}), s.input({2, 9, 9, 70})});
      return s.add(op, operands);
    });
  }
}

void add_suppressions(CaseTable& table) {
  table.add("padded_nms", {2, 3, 70}, [](Sketch& s, ValueId scores) {
    PaddedNms op;
    op.limit = 30;
    op.iou_threshold = 0.3F;
    return s.add(op, {boxes(s, {2, 70, 4}), scores});
  });
  for (const std::int64_t sets : {1, 3}) {
    table.add(text("detection_rows{}", sets), {2, 70, 3}, [=](Sketch& s, ValueId scores) {
      auto op = std::make_shared<DetectionRows>();
      op->classes = 3;
      op->suppression = {.score_threshold = 0.2F, .iou_threshold = 0.3F, .top_k = 25, .keep = 60};
      return all_outputs(s, op, {boxes(s, {2, 70, sets, 4}), scores}, 3);
    });
  }
  table.add_on_host("soft_nms", [](Sketch& s) {
    return all_outputs(s, std::make_shared<SoftNms>(), {boxes(s, {70, 4}), s.input({70})}, 2);
  });
}

}  // namespace

void add_mmdetection_cases(CaseTable& table) {
  add_roi_aligns(table);
  add_deformable_convolutions(table);
  table.prefix = "mmdet";
  add_suppressions(table);
  for (const std::int64_t axis : {2, 3}) {
    table.add_in_both_layouts(text("corner_pool{}", axis), {2, 8, 9, 35}, [=](Sketch& s, ValueId x) {
      auto op = along<RunningMax>(axis);
      op.reverse = axis == 2;
      return s.add(op, {x});
    });
  }
  table.add("gather_rows", {2, 9, 4}, [](Sketch& s, ValueId x) {
    return s.add(GatherRows(), {x, s.input(whole_numbers(DataType::int32, {2, 5}, 0, 8))});
  });
  table.add("grid_priors", {3, 4}, [](Sketch& s, ValueId anchors) {
    return s.add(GridPriors(), {anchors, s.list(Shape(3)), s.list(Shape(5))});
  });
}

}  // namespace boxkiln::testing
