#pragma once

#include <cstdint>

#include "boxkiln/image_view.h"
#include "boxkiln/recipe.h"
#include "graph/ops/detection.h"
#include "graph/ops/tap_table.h"

// The fields of a recipe, as docs/recipes.md describes them.
namespace boxkiln {

enum class Resizing {
  stretch,
  letterbox,
  letterbox_centered,
  pad,
  letterbox_rounded,
  shortest_edge,
  keep_ratio,
  none
};
enum class HeadType {
  yolox,
  nanodet,
  fastestdet,
  picodet,
  rtdetr,
  ultraface,
  yunet,
  blazeface,
  detr,
  mmdet,
  ssd,
  efficient_nms,
  detectnet,
  yolov5,
  yolov7_nms,
  yolov8,
  yolov10,
  ultralytics_rtdetr,
  detr_sigmoid,
  torchvision,
  tensorflow,
  picodet_raw
};
enum class Selection { none, greedy, weighted, dbscan, hybrid };

/// Whether a head reads rows that do not say which picture they belong to, or cannot be split by it.
inline bool lacks_a_batch_axis(HeadType head) {
  return head == HeadType::picodet || head == HeadType::yolov7_nms || head == HeadType::torchvision;
}

/// One number for all classes, or one for each.
using PerClass = std::vector<float>;

inline float for_class(const PerClass& values, int class_id) {
  return values.at(values.size() == 1 ? 0 : class_id);
}

struct InputSpec {
  PixelFormat channels = PixelFormat::rgb;
  Resizing resize = Resizing::stretch;
  float pad = 0;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> std{1, 1, 1};
  Shape size;  ///< Empty, or a width and a height.
  std::int64_t multiple = 1;
  ResizeFilter filter = ResizeFilter::opencv;
  Shape edges;  ///< Empty, or the most that the shorter and the longer side may be.
  bool trim = false;
  bool pad_with_mean = false;
};

struct HeadSpec {
  HeadType type = HeadType::yolox;
  Shape strides;  ///< Empty to work them out from the outputs.
  Shape anchors;  ///< In each cell of each level; empty for one everywhere.
  bool y_first = false;
  float offset = 0.5F;
  float scale = 35;
  std::int64_t classes = 0;  ///< 0 to work it out from the outputs.
  std::vector<float> anchor_sizes;
  std::int64_t top_k = 0;
  bool unpadded = false;
};

struct SelectSpec {
  float score = 0.5F;
  PerClass class_scores;  ///< Unless empty, these take the place of `score`.
  Selection nms = Selection::greedy;
  float iou = 0.5F;
  bool agnostic = false;

  PerClass thresholds() const { return class_scores.empty() ? PerClass{score} : class_scores; }
  bool clusters() const { return nms == Selection::dbscan || nms == Selection::hybrid; }
};

struct DbscanSpec {
  PerClass coverage{0.005F};
  PerClass eps{0.3F};
  PerClass min_samples{1};
  PerClass confidence{0.9F};
  PerClass min_height{4};
};

/// Calls `visit(key, field)` for each field of a DbscanSpec.
template <class Spec, class Visit>
void each_dbscan_field(Spec& spec, const Visit& visit) {
  visit("coverage", spec.coverage);
  visit("eps", spec.eps);
  visit("min_samples", spec.min_samples);
  visit("confidence", spec.confidence);
  visit("min_height", spec.min_height);
}

struct RecipeSpec {
  std::string name = "custom";
  InputSpec input;
  HeadSpec head;
  SelectSpec select;
  DbscanSpec dbscan;
  std::vector<std::string> labels;
  /// The built-in set that the labels came from, if they are only a default.
  std::string label_set;
};

const RecipeSpec& spec_of(const Recipe& recipe);
/// Throws like `validate`.
Recipe make_recipe(const RecipeSpec& spec);
/// Gives a spec the labels of a built-in set, as a default.
void use_label_set(RecipeSpec& spec, const std::string& name);

/// Throws, naming the key, if a value is out of range or contradicts another.
void validate(const RecipeSpec& spec);

RecipeSpec read_spec(std::string_view json);
std::string write_spec(const RecipeSpec& spec);

}  // namespace boxkiln
