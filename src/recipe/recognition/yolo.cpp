#include <algorithm>

#include "recipe/recognition/evidence.h"
#include "recipe/yolo_heads.h"

// The families whose boxes and scores come in one table, with or without Ultralytics' metadata.
namespace boxkiln {
namespace {

using Output = const NetworkOutput&;

/// More rows than this are no list of queries or of chosen boxes.
constexpr std::int64_t kMostChosen = 1000;
constexpr std::int64_t kUsualQueries = 300;

struct Metadata {
  explicit Metadata(const ModelNotes& notes) : classes(class_names_in(notes, "names")) {
    const auto word = [&](const char* key) { return notes.contains(key) ? notes.at(key) : ""; };
    task = word("task");
    is_present = !task.empty() || (notes.contains("names") && notes.contains("stride"));
    is_rtdetr = word("head").find("RTDETR") != std::string::npos;
    selects = word("end2end") == "True" ||
              about_note("args", [&] { return read_note(notes, "args")["nms"].flag(false); });
    about_note("imgsz", [&] {
      const Document sides = read_note(notes, "imgsz");
      if (sides)
        size = {(sides.items.empty() ? sides : sides.items.back()).size(),
                (sides.items.empty() ? sides : sides.items[0]).size()};
    });
    stride = about_note("stride", [&] { return read_note(notes, "stride").size(); });
  }

  std::int64_t class_count() const { return std::ssize(classes.names); }
  /// Whether rows go on with mask coefficients or key points.
  bool has_extras() const { return task == "segment" || task == "pose"; }

  ClassNames classes;
  std::string task;
  bool is_present = false;
  bool is_rtdetr = false;
  bool selects = false;
  Shape size;
  std::int64_t stride = 0;
};

[[noreturn]] void refuse_oriented_boxes() {
  fail_unsupported(
      "it gives oriented boxes, and Boxkiln reports only upright ones; `boxkiln run` gives its raw outputs");
}

/// Reads the one output of three axes.
class TableReader {
 public:
  TableReader(const Evidence& evidence, const Metadata& metadata, Output table)
      : evidence_(evidence),
        metadata_(metadata),
        table_(table),
        rows_(table.outline[1]),
        columns_(table.outline[2]) {}

  Readings read() const {
    const std::int64_t classes = metadata_.class_count();
    if (table_.is_raw()) return {};
    if (metadata_.is_rtdetr) return {rtdetr()};
    if (rows_ > 4 && is_grid(columns_) && !table_.has_selection) return {yolov8(rows_)};
    if (columns_ < 5) return {};
    if (is_grid(rows_) || is_grid(rows_, 3)) return read_cells();
    if (evidence_.has_operator("GridSample")) return {rtdetr()};
    if (table_.has_selection || metadata_.selects) return read_chosen();
    if (rows_ > kMostChosen) return classes + 5 == columns_ && classes > 0 ? Readings{yolov5()} : Readings();
    if (columns_ == 6)
      return classes > 0 && classes != 2 ? Readings{yolov10()} : Readings{yolov10(), rtdetr()};
    return (classes > 0 ? classes + 4 == columns_ : rows_ == kUsualQueries) ? Readings{rtdetr()} : Readings();
  }

 private:
  bool is_grid(std::int64_t count, std::int64_t anchors = 1) const {
    return covers_grids(evidence_.canvas, count, anchors);
  }
  std::vector<Part> parts(std::int64_t width) const { return parts_of(evidence_.graph, table_.value, width); }

  Readings read_cells() const {
    if (table_.has_selection) {
      if (columns_ != 6) return {};
      Reading reading("yolov10", "a YOLO that gives each cell's best class");
      reading.spec.select.nms = Selection::greedy;
      return {reading};
    }
    if (!is_grid(rows_)) return columns_ > 5 ? Readings{yolov5()} : Readings();
    const std::vector<Part> joined = parts(columns_);
    if (joined.size() == 2 && joined[0].squashed && !joined[1].squashed && joined[1].width % 4 == 0) {
      Reading reading("nanodet", "NanoDet-Plus");
      reading.spec.head.classes = joined[0].width;
      reading.spec.input.resize = Resizing::stretch;
      return {reading};
    }
    const std::int64_t classes = metadata_.class_count();
    if (classes > 0 ? classes + 4 == columns_ : table_.has_distances && joined.size() == 2)
      return {yolov8(columns_)};
    if (columns_ == 5) return {};
    if (table_.has_distances || metadata_.is_present)
      return {yolov5("a YOLO without anchors, such as YOLOv6")};
    const bool begins_with_a_box = joined.empty() || joined[0].width == 2 || joined[0].width == 4;
    return begins_with_a_box ? Readings{{"yolox", "YOLOX"}} : Readings();
  }

  Readings read_chosen() const {
    if (columns_ == 7 && !metadata_.is_present) refuse_oriented_boxes();
    const bool has_extras = metadata_.has_extras() || evidence_.outputs.size() == 2;
    return columns_ == 6 || (columns_ > 6 && has_extras) ? Readings{yolov10()} : Readings();
  }

  Reading yolov5(const char* family = "YOLOv5 or YOLOv7") const {
    Reading reading("yolov5", family);
    if (metadata_.has_extras()) reading.spec.head.classes = metadata_.class_count();
    return reading;
  }

  Reading yolov8(std::int64_t width) const {
    Reading reading("yolov8", "YOLOv8 or its like, such as YOLO11");
    const std::vector<Part> joined = parts(width);
    std::int64_t& classes = reading.spec.head.classes;
    if (metadata_.has_extras() || metadata_.class_count() + 4 == width) classes = metadata_.class_count();
    if (classes == 0 && joined.size() > 2 && joined[0].width == 4 && joined[1].squashed) {
      if (width - 4 - joined[1].width == 1) refuse_oriented_boxes();
      classes = joined[1].width;
    }
    // Key points or masks would be taken for classes.
    if (classes == 0 && metadata_.task.empty() && metadata_.class_count() > 0 &&
        metadata_.class_count() + 4 < width)
      classes = metadata_.class_count();
    return reading;
  }

  Reading yolov10() const {
    Reading reading("yolov10", "an end-to-end YOLO, with rows of corners, a score and a class");
    reading.likely_classes = classes_behind(evidence_.graph, table_.value);
    return reading;
  }

  Reading rtdetr() const {
    Reading reading("ultralytics-rtdetr",
                    "Ultralytics' RT-DETR, with rows that begin with a centre and a size");
    if (columns_ == 6) reading.spec.head.classes = metadata_.class_count();
    return reading;
  }

  const Evidence& evidence_;
  const Metadata& metadata_;
  Output table_;
  std::int64_t rows_;
  std::int64_t columns_;
};

Readings read_levels(const Metadata& metadata) {
  Reading yolov5("yolov5", "undecoded YOLOv5 or YOLOv7-tiny");
  yolov5.assumptions.emplace_back(
      "YOLOv5's default anchors, which training may have replaced; see 'head.anchor_sizes'");
  if (metadata.is_present) return {yolov5};
  return {yolov5, {"yolov7", "undecoded YOLOv7, which has other anchors"}};
}

Readings read_outputs(const Evidence& evidence, const Metadata& metadata) {
  std::vector<NetworkOutput> tables;
  for (Output output : evidence.outputs) {
    if (output.outline.size() < 4) tables.push_back(output);
  }
  if (tables.empty() && evidence.outputs.size() > 1 &&
      std::ranges::all_of(evidence.outputs, is_yolov5_level)) {
    const auto depth = [](Output it) { return it.shape.size() == 5 ? it.shape[4] : it.shape[1]; };
    const bool are_alike = std::ranges::all_of(
        evidence.outputs, [&](Output it) { return depth(it) == depth(evidence.outputs[0]); });
    return are_alike && evidence.outputs[0].shape[2] != evidence.outputs[1].shape[2] ? read_levels(metadata)
                                                                                     : Readings();
  }
  if (tables.size() != 1 || !is_floating(tables[0].element)) return {};
  NetworkOutput& table = tables[0];
  if (table.outline.size() == 2 && table.outline[1] == 7 && (table.has_selection || !table.has_layer))
    return {{"yolov7-nms", "YOLOv7 with suppression in its graph"}};
  // With suppression inside, only a run tells the shape.
  if (metadata.selects && table.shape.empty() && (table.outline.size() != 3 || table.outline[2] < 0))
    table.outline = {-1, -1, 6};
  return table.outline.size() == 3 ? TableReader(evidence, metadata, table).read() : Readings();
}

}  // namespace

Readings read_as_yolo(const Evidence& evidence) {
  if (evidence.inputs.all().size() != 1) return {};
  const Metadata metadata(evidence.notes);
  if (metadata.task == "obb") refuse_oriented_boxes();
  if (metadata.task == "classify" || metadata.task == "semantic")
    fail_input("its metadata gives its task as '{}', so it finds no boxes; `boxkiln run` gives its outputs",
               metadata.task);
  Readings readings = read_outputs(evidence, metadata);
  for (Reading& reading : readings) {
    reading.classes = metadata.classes;
    if (!metadata.is_present) continue;
    reading.sources.emplace_back("its metadata");
    reading.knows_pixels = true;
    InputSpec& input = reading.spec.input;
    if (!metadata.size.empty()) input.size = metadata.size;
    if (input.trim && metadata.stride > 0) input.multiple = metadata.stride;
    if (metadata.has_extras())
      reading.assumptions.push_back(text("that only the boxes of this {} model are wanted", metadata.task));
  }
  return readings;
}

}  // namespace boxkiln
