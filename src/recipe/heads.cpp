#include "recipe/heads.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/fail.h"
#include "graph/ops/reshape.h"
#include "recipe/framework_heads.h"
#include "recipe/query_heads.h"
#include "recipe/tensorrt_heads.h"
#include "recipe/yolo_heads.h"

namespace boxkiln {
namespace {

using Output = const NetworkOutput&;

/// How distance bins become a box. Its sides are measured from a point so many strides, plus so many pixels,
/// into the cell.
struct BinDecoding {
  float strides;
  float pixels;
  bool clips_to_canvas;
};
constexpr BinDecoding kNanoDet{.strides = 0.5F, .pixels = -0.5F, .clips_to_canvas = true};
constexpr BinDecoding kNanoDetPlus{.strides = 0, .pixels = 0, .clips_to_canvas = true};
constexpr BinDecoding kPicoDet{.strides = 0.5F, .pixels = 0, .clips_to_canvas = false};

/// One method for each type of head.
class HeadWriter : BoxWriter {
 public:
  HeadWriter(Graph& graph, const HeadSpec& head, Canvas canvas)
      : BoxWriter(graph), outputs_(graph), head_(head), canvas_(canvas) {}

  Candidates yolox() {
    const NetworkOutput output =
        outputs_.take("rows of a box, objectness and classes", [](Output it) { return it.columns() > 5; });
    output.require_probabilities();
    const std::vector<Grid> grids = find_grids(head_, canvas_, output.rows());
    const ValueId rows = cast(output.value);
    Candidates found = best_class(rows, 5, output.columns());
    found.scores = mul(found.scores, column(rows, 4));
    found.boxes = output.has_exp ? corners(rows) : boxes_from_cells(rows, grids);
    return found;
  }

  Candidates nanodet() { return head_.classes > 0 ? nanodet_plus() : levels_of_bins(kNanoDet); }

  Candidates picodet_raw() { return levels_of_bins(kPicoDet); }

  Candidates fastestdet() {
    const NetworkOutput output = outputs_.take("a map of objectness, a box and classes", [](Output it) {
      return it.shape.size() == 4 && it.shape[1] > 5;
    });
    output.require_probabilities();
    const Grid grid{1, output.shape[2], output.shape[3]};
    const ValueId rows = reshape(transpose(cast(output.value), {0, 2, 3, 1}), {0, grid.candidates(), -1});
    Candidates found = best_class(rows, 5, width(rows));
    found.scores = mul(apply(Function::pow, {column(rows, 0), scalar(0.6F)}),
                       apply(Function::pow, {found.scores, scalar(0.4F)}));
    const ValueId cell =
        add(keep_faults(apply(Function::tanh, {pair(rows, 1)}), pair(rows, 1)), positions({&grid, 1}));
    found.boxes =
        corners(mul(cell, constant({2}, {1.0F / grid.columns, 1.0F / grid.rows})), sigmoid(pair(rows, 3)));
    found.units = BoxUnits::canvas_fractions;
    return found;
  }

  Candidates picodet() {
    const NetworkOutput output = outputs_.take("rows of a class, a score and a box", [](Output it) {
      return is_floating(it.element) && (it.shape.empty() || (it.shape.size() == 2 && it.shape[1] == 6));
    });
    const std::vector<ValueId> parts = split(cast(output.value), {1, 1, 4});
    return {reshape(parts[2], {1, -1, 4}), reshape(parts[1], {1, -1}), reshape(parts[0], {1, -1}),
            BoxUnits::source_pixels};
  }

  Candidates rtdetr() {
    const NetworkOutput boxes = take_boxes();
    const auto per_box = [&](Output it) { return it.shape == Shape{boxes.shape[0], boxes.rows()}; };
    const NetworkOutput scores = outputs_.take(
        "a score for each box", [&](Output it) { return per_box(it) && is_floating(it.element); }, "score");
    const NetworkOutput labels = outputs_.take("a label for each box", per_box, "label");
    return {cast(boxes.value), cast(scores.value), cast(labels.value), BoxUnits::source_pixels};
  }

  Candidates ultraface() {
    const NetworkOutput boxes = take_boxes();
    if (boxes.is_raw()) fail_input("output '{}' holds offsets from priors, not boxes", boxes.name);
    const NetworkOutput scores = take_scores_with_background(boxes);
    scores.require_probabilities();
    Candidates found = best_class(cast(scores.value), 1, scores.columns());
    found.boxes = cast(boxes.value);
    found.classes = add(found.classes, scalar(1));
    found.class_count = scores.columns();
    found.units = BoxUnits::canvas_fractions;
    return found;
  }

  Candidates yunet() {
    const std::vector<Grid> grids = grids_of_outputs();
    std::vector<ValueId> boxes;
    std::vector<ValueId> scores;
    for (const Grid& grid : grids) {
      const auto holds_boxes = [&](Output it) { return it.rows() == grid.candidates() && it.columns() == 4; };
      boxes.push_back(
          cast(outputs_.take(text("boxes for stride {}", grid.stride), holds_boxes, "box").value));
      scores.push_back(classes_times_objectness(grid));
    }
    Candidates found = best_class(join_rows(scores));
    found.boxes = boxes_from_cells(join_rows(boxes), grids);
    return found;
  }

  Candidates blazeface() {
    const auto logits = outputs_.take_all([](Output it) { return it.columns() == 1; });
    if (logits.empty()) fail_input("no output holds one score for each anchor");
    std::ranges::for_each(logits, &NetworkOutput::require_logits);
    std::int64_t anchors = 0;
    for (Output output : logits) anchors += output.rows();
    const std::vector<Grid> grids = find_grids(head_, canvas_, anchors);
    Candidates found = best_class(in_level_order("scores", logits, grids));
    found.scores = sigmoid(found.scores);
    const ValueId rows =
        in_level_order("boxes", outputs_.take_all([](Output it) { return it.columns() >= 4; }), grids);
    const ValueId anchor = mul(add(positions(grids), scalar(0.5F)), strides(grids));
    found.boxes = corners(add(pair(rows, 0), anchor), pair(rows, 2));
    return found;
  }

  /// Padding rows have a score of 0 or a label of -1, so selection drops them.
  Candidates mmdet() {
    const auto is_named = [](Output it, std::string_view word) {
      return it.name.find(word) != std::string::npos;
    };
    const NetworkOutput labels = outputs_.take(
        "a label for each box",
        [&](Output it) { return it.shape.size() < 3 && (!is_floating(it.element) || is_named(it, "label")); },
        "label");
    const NetworkOutput boxes = outputs_.take("rows of a box and a score", [&](Output it) {
      const bool fits =
          it.shape.empty() ? !is_named(it, "mask") : it.shape.size() < 4 && it.shape.back() == 5;
      return fits && is_floating(it.element);
    });
    // Expanding gives older exports the batch axis that they lack. The split then checks the rows' width.
    const std::vector<ValueId> parts = split(expand(cast(boxes.value), {1, 1, 1}), {4, 1});
    return {parts[0], node(Squeeze(), {parts[1], integers({2})}), expand(cast(labels.value), {1, 1})};
  }

  Candidates detr() { return detr_head(*this, outputs_, head_); }
  Candidates detr_sigmoid() { return detr_sigmoid_head(*this, outputs_, head_); }
  Candidates yolov5() { return yolov5_head(*this, outputs_, head_, canvas_); }
  Candidates yolov7_nms() { return yolov7_nms_head(*this, outputs_); }
  Candidates yolov8() { return yolov8_head(*this, outputs_, head_, canvas_); }
  Candidates yolov10() { return yolov10_head(*this, outputs_, canvas_); }
  Candidates ultralytics_rtdetr() { return ultralytics_rtdetr_head(*this, outputs_, head_, canvas_); }
  Candidates torchvision() { return torchvision_head(*this, outputs_); }
  Candidates tensorflow() { return tensorflow_head(*this, outputs_); }
  Candidates ssd() { return ssd_head(*this, outputs_); }
  Candidates efficient_nms() { return efficient_nms_head(*this, outputs_, head_); }
  Candidates detectnet() { return detectnet_head(*this, outputs_, head_, canvas_); }

 private:
  /// Two outputs for each level: the classes, and the bins.
  Candidates levels_of_bins(BinDecoding decoding) {
    const std::vector<Grid> grids = grids_of_outputs();
    std::vector<ValueId> classes;
    std::vector<ValueId> bins;
    for (const Grid& grid : grids) {
      const std::string level = text(" for stride {}", grid.stride);
      const auto on_level = [&](Output it) { return it.rows() == grid.candidates(); };
      const auto holds_bins = [&](Output it) {
        return on_level(it) && !it.has_squashing && it.columns() % 4 == 0 && it.columns() > 4;
      };
      bins.push_back(cast(outputs_.take("distance bins" + level, holds_bins, "dis").value));
      const NetworkOutput scores = outputs_.take("class scores" + level, on_level);
      scores.require_probabilities();
      classes.push_back(cast(scores.value));
    }
    Candidates found = best_class(join_rows(classes));
    found.boxes = boxes_from_bins(join_rows(bins), grids, decoding);
    return found;
  }

  /// One output, whose rows hold the classes and then the bins.
  Candidates nanodet_plus() {
    const NetworkOutput output = outputs_.take("rows of classes and distance bins", [&](Output it) {
      return it.columns() > head_.classes + 4 && (it.columns() - head_.classes) % 4 == 0;
    });
    const ValueId rows = cast(output.value);
    Candidates found = best_class(rows, 0, head_.classes);
    found.boxes = boxes_from_bins(columns(rows, head_.classes, output.columns()),
                                  find_grids(head_, canvas_, output.rows()), kNanoDetPlus);
    return found;
  }

  NetworkOutput take_boxes() {
    return outputs_.take(
        "boxes (BxNx4)", [](Output it) { return it.columns() == 4; }, "box");
  }

  NetworkOutput take_scores_with_background(Output boxes) {
    return outputs_.take("class and background scores for each box",
                         [&](Output it) { return it.rows() == boxes.rows() && it.columns() > 1; });
  }

  /// For a head with separate outputs for each level.
  std::vector<Grid> grids_of_outputs() const {
    std::set<std::int64_t> counts;
    for (Output output : outputs_.rest()) {
      if (output.rows() > 0) counts.insert(output.rows());
    }
    if (counts.size() < 2 && head_.strides.empty()) fail_input("it needs separate outputs for each stride");
    return find_grids(head_, canvas_, std::reduce(counts.begin(), counts.end()));
  }

  /// From one output for all levels, or one for each.
  ValueId in_level_order(std::string_view role, std::vector<NetworkOutput> parts,
                         std::span<const Grid> grids) {
    const auto total = std::ssize(Cells(grids).strides);
    if (parts.size() == 1 && parts[0].rows() == total) return cast(parts[0].value);
    std::vector<ValueId> ordered;
    for (const Grid& grid : grids) {
      const auto part = std::ranges::find(parts, grid.candidates(), &NetworkOutput::rows);
      if (part == parts.end()) fail_input("no output holds {} for stride {}", role, grid.stride);
      ordered.push_back(cast(part->value));
      parts.erase(part);
    }
    return join_rows(ordered);
  }

  ValueId classes_times_objectness(const Grid& grid) {
    const auto on_level = [&](Output it) { return it.rows() == grid.candidates(); };
    // With one class the two look alike, and their order does not matter.
    auto factors = outputs_.take_all([&](Output it) { return on_level(it) && it.columns() == 1; });
    if (factors.size() == 1) {
      const auto holds_classes = [&](Output it) { return on_level(it) && !it.is_raw(); };
      factors.push_back(outputs_.take(text("class scores for stride {}", grid.stride), holds_classes, "cls"));
    }
    if (factors.size() != 2) fail_input("it needs class scores and objectness for stride {}", grid.stride);
    std::ranges::for_each(factors, &NetworkOutput::require_probabilities);
    const ValueId first = cast(factors[0].value);
    return mul(first, cast(factors[1].value));
  }

  /// The rows begin with an offset from the cell and the logarithm of a size, both in strides.
  ValueId boxes_from_cells(ValueId rows, std::span<const Grid> grids) {
    const ValueId stride = strides(grids);
    const ValueId centre = mul(add(pair(rows, 0), positions(grids)), stride);
    return corners(centre, mul(apply(Function::exp, {pair(rows, 2)}), stride));
  }

  /// For each side, the rows hold logits of its distance in strides from the cell's point.
  ValueId boxes_from_bins(ValueId rows, std::span<const Grid> grids, BinDecoding decoding) {
    std::vector<float> steps(width(rows) / 4);
    std::iota(steps.begin(), steps.end(), 0.0F);
    const ValueId shares = softmax(reshape(rows, {0, -1, std::ssize(steps)}));
    const ValueId distances = reshape(sum(mul(shares, constant({std::ssize(steps)}, steps))), {0, -1, 2, 2});
    const ValueId stride = strides(grids);
    const ValueId point =
        add(mul(add(positions(grids), scalar(decoding.strides)), stride), scalar(decoding.pixels));
    const ValueId sides = add(point, mul(distances, mul(stride, constant({2, 1}, {-1, 1}))));
    if (!decoding.clips_to_canvas) return reshape(sides, {0, 0, 4});
    const ValueId limits = constant({2}, {1.0F * canvas_.width, 1.0F * canvas_.height});
    return reshape(apply(Function::min, {apply(Function::relu, {sides}), limits}), {0, 0, 4});
  }

  NetworkOutputs outputs_;
  const HeadSpec& head_;
  Canvas canvas_;
};

}  // namespace

Candidates append_head(Graph& graph, const HeadSpec& head, Canvas canvas) {
  // In the order of HeadType.
  constexpr std::array kWriters{
      &HeadWriter::yolox,        &HeadWriter::nanodet,     &HeadWriter::fastestdet,
      &HeadWriter::picodet,      &HeadWriter::rtdetr,      &HeadWriter::ultraface,
      &HeadWriter::yunet,        &HeadWriter::blazeface,   &HeadWriter::detr,
      &HeadWriter::mmdet,        &HeadWriter::ssd,         &HeadWriter::efficient_nms,
      &HeadWriter::detectnet,    &HeadWriter::yolov5,      &HeadWriter::yolov7_nms,
      &HeadWriter::yolov8,       &HeadWriter::yolov10,     &HeadWriter::ultralytics_rtdetr,
      &HeadWriter::detr_sigmoid, &HeadWriter::torchvision, &HeadWriter::tensorflow,
      &HeadWriter::picodet_raw};
  HeadWriter writer(graph, head, canvas);
  Candidates found = (writer.*kWriters.at(static_cast<std::size_t>(head.type)))();
  if (found.class_count > 0) return found;
  found.class_count = classes_selected_from(graph);
  // Many exports shift each class's boxes apart, and suppress them all as one class.
  constexpr std::array kShifting{HeadType::mmdet, HeadType::yolov7_nms, HeadType::yolov10,
                                 HeadType::torchvision};
  if (found.class_count == 1 && std::ranges::count(kShifting, head.type) > 0) found.class_count = 0;
  // TensorFlow numbers its classes from 1.
  if (head.type == HeadType::tensorflow) found.class_count = 0;
  return found;
}

}  // namespace boxkiln
