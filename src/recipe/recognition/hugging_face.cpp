#include <algorithm>

#include "recipe/query_heads.h"
#include "recipe/recognition/evidence.h"

// The DETRs that give logits and boxes, with or without Hugging Face's files.
namespace boxkiln {
namespace {

constexpr const char* kConfig = "config.json";
constexpr const char* kProcessor = "preprocessor_config.json";
/// More rows than this are anchors, not queries.
constexpr std::int64_t kMostQueries = 2000;
constexpr std::int64_t kCocoColumns = 92;

struct Family {
  std::string_view model_type;
  std::string_view processor;  ///< How the name of its class begins.
  const char* preset;
  const char* name;
};

constexpr std::array kFamilies{
    Family{"detr", "Detr", "detr", "DETR"},
    Family{"yolos", "Yolos", "yolos", "YOLOS"},
    Family{"rt_detr", "RTDetr", "hf-rtdetr", "RT-DETR or D-FINE"},
    Family{"deformable_detr", "DeformableDetr", "deformable-detr", "Deformable or Conditional DETR"},
    Family{"rf_detr", "RfDetr", "rf-detr", "RF-DETR"},
    Family{"table-transformer", "Detr", "detr", "Table Transformer"},
    Family{"rt_detr_v2", "RTDetr", "hf-rtdetr", "RT-DETRv2"},
    Family{"d_fine", "RTDetr", "hf-rtdetr", "D-FINE"},
    Family{"deimv2", "RTDetr", "hf-rtdetr", "DEIMv2"},
    Family{"conditional_detr", "ConditionalDetr", "deformable-detr", "Conditional DETR"},
    Family{"dab-detr", "ConditionalDetr", "deformable-detr", "DAB-DETR"},
    Family{"deta", "Deta", "deformable-detr", "DETA"},
    Family{"lw_detr", "DeformableDetr", "deformable-detr", "LW-DETR"},
};

Reading reading_of(std::string_view preset) {
  const Family& family = *std::ranges::find(kFamilies, preset, &Family::preset);
  return {family.preset, family.name};
}

std::string class_of(const Document& processor) {
  return processor["image_processor_type"].word(processor["feature_extractor_type"].word());
}

const Family* family_of_processor(const std::string& name) {
  const auto* found =
      std::ranges::find_if(kFamilies, [&](const Family& it) { return name.starts_with(it.processor); });
  return found == kFamilies.end() ? nullptr : found;
}

/// Whether the boxes are a layer's sigmoid, with no reference point added.
bool are_plain(const Graph& graph, const NetworkOutput& boxes) {
  const std::vector<const Node*> tail = tail_of(graph, {&boxes.value, 1});
  const auto pointwise = std::ranges::count_if(tail, [](const Node* node) {
    return node->as<Pointwise>() != nullptr && !computes(*node, Function::cast) &&
           !computes(*node, Function::identity);
  });
  const auto layers = std::ranges::count_if(tail, [](const Node* node) { return is_layer(*node); });
  return boxes.has_squashing && layers == 1 && pointwise <= 2;
}

Readings read_structure(const Evidence& evidence, const Queries& queries, std::int64_t named_classes) {
  if (queries.boxes.name == "dets") return {reading_of("rf-detr")};
  if (evidence.has_operator("GridSample")) {
    if (evidence.has_patches()) return {reading_of("rf-detr")};
    return {reading_of(evidence.has_operator("TopK") ? "hf-rtdetr" : "deformable-detr")};
  }
  const std::int64_t columns = queries.logits.columns();
  Reading softmax = reading_of(evidence.has_patches() ? "yolos" : "detr");
  if (named_classes + 1 == columns && named_classes > 0) return {softmax};
  const bool attends = evidence.has_operator("Softmax") || evidence.has_operator("Attention");
  if (named_classes != columns &&
      (columns == kCocoColumns || (attends && are_plain(evidence.graph, queries.boxes)))) {
    softmax.assumptions.emplace_back(
        "a softmax whose last column is \"no object\", as there is no config.json to say; for a sigmoid, use "
        "--recipe deformable-detr or --recipe hf-rtdetr");
    return {softmax};
  }
  Readings readings{reading_of("hf-rtdetr"), reading_of("deformable-detr")};
  for (Reading& reading : readings) reading.family += ", scored by a sigmoid";
  softmax.family += ", scored by a softmax whose last column is \"no object\"";
  if (named_classes != columns) readings.insert(readings.begin(), softmax);
  return readings;
}

void read_size(const Document& processor, InputSpec& input) {
  const Document& size = processor["size"];
  const auto resize_to = [&](Resizing resize, Shape sides) {
    input.resize = resize;
    input.size = std::move(sides);
    input.multiple = 1;
  };
  if (!processor["do_resize"].flag(true)) {
    resize_to(Resizing::none, {});
  } else if (size.kind == Document::Kind::list && size.items.size() == 2) {
    resize_to(Resizing::stretch, {size.items[1].size(), size.items[0].size()});
  } else if (size["height"]) {
    resize_to(Resizing::stretch, {size["width"].size(), size["height"].size()});
  } else if (size["max_height"]) {
    resize_to(Resizing::letterbox, {size["max_width"].size(), size["max_height"].size()});
    input.trim = true;
  } else if (size) {
    constexpr std::int64_t kUsualLongest = 1333;
    constexpr std::int64_t kNoLimit = 16384;
    const bool is_table = size.kind == Document::Kind::table;
    const Document& longest = is_table ? size["longest_edge"] : processor["max_size"];
    input.resize = Resizing::shortest_edge;
    input.size.clear();
    input.edges = {(is_table ? size["shortest_edge"] : size).size(),
                   longest ? longest.size() : (is_table ? kNoLimit : kUsualLongest)};
  }
}

/// Zeros go on the right and below, after normalising. The boxes are scaled as if they were not there.
void read_padding(const Document& processor, bool pads_by_default, RecipeSpec& spec) {
  InputSpec& input = spec.input;
  const Document& padded = processor["pad_size"];
  if (padded && processor["do_pad"].flag(pads_by_default)) {
    const Shape size{padded["width"].size(), padded["height"].size()};
    if (input.resize == Resizing::shortest_edge) {
      input.resize = Resizing::keep_ratio;
      input.multiple = 1;
    } else if (input.size != size) {
      fail_unsupported(
          "a 'pad_size' beyond its 'size' is not supported; write a recipe and give it with --recipe");
    }
    input.size = size;
    input.trim = false;
  }
  spec.head.unpadded = input.pad_with_mean =
      input.resize == Resizing::letterbox || input.resize == Resizing::keep_ratio;
}

/// From version 5, and for "Fast" processors before it, torch does the resizing.
void read_filter(const Document& processor, const std::string& version, Reading& reading) {
  constexpr int kBilinear = 2;
  constexpr int kBicubic = 3;
  const std::string name = class_of(processor);
  const bool by_torch =
      !name.ends_with("Pil") && (name.ends_with("Fast") || std::strtol(version.c_str(), nullptr, 10) >= 5);
  const double filter = processor["resample"].number(kBilinear);
  if (filter != kBilinear && filter != kBicubic)
    reading.assumptions.push_back(text("a bilinear filter in place of Pillow's filter {}", filter));
  reading.spec.input.filter = filter == kBicubic
                                  ? (by_torch ? ResizeFilter::torch_bicubic : ResizeFilter::pillow_bicubic)
                                  : (by_torch ? ResizeFilter::torch : ResizeFilter::pillow);
}

/// A key that is left out has the default of the processor's class.
void apply_processor(const Document& processor, const std::string& version, Reading& reading) {
  const Family* family = family_of_processor(class_of(processor));
  const std::string preset = family != nullptr ? family->preset : reading.spec.name;
  const bool is_rtdetr = preset == "hf-rtdetr";
  InputSpec& input = reading.spec.input;
  input = reading_of(preset == "rf-detr" ? "detr" : preset).spec.input;
  read_size(processor, input);
  read_padding(processor, !is_rtdetr, reading.spec);
  read_filter(processor, version, reading);
  std::vector<double> mean{0, 0, 0};
  std::vector<double> std{1, 1, 1};
  if (processor["do_normalize"].flag(!is_rtdetr)) {
    mean = processor["image_mean"] ? processor["image_mean"].numbers(3, 0) : std::vector{0.485, 0.456, 0.406};
    std = processor["image_std"] ? processor["image_std"].numbers(3, 1) : std::vector{0.229, 0.224, 0.225};
  }
  normalise_by(input, mean, std,
               processor["do_rescale"].flag(true) ? processor["rescale_factor"].number(1.0 / 255) : 1);
  validate(reading.spec);
  reading.sources.emplace_back(kProcessor);
  reading.knows_pixels = true;
}

std::optional<Queries> find_queries(const Evidence& evidence) {
  try {
    NetworkOutputs outputs(evidence.graph);
    const Queries queries = take_queries(outputs);
    const bool has_levels =
        !queries.boxes.mentions("pred") &&
        std::ranges::any_of(outputs.rest(), [](const NetworkOutput& it) { return it.columns() == 4; });
    const bool named_as_scores = !queries.logits.has_layer && queries.logits.mentions("score");
    if (queries.boxes.rows() > kMostQueries || queries.boxes.has_distances || has_levels || named_as_scores)
      return std::nullopt;
    return queries;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Readings read_as_detr(const Evidence& evidence) {
  const std::optional<Queries> queries = find_queries(evidence);
  if (!queries) return {};
  const Document config = about_note(kConfig, [&] { return read_note(evidence.notes, kConfig); });
  const Document processor = about_note(kProcessor, [&] { return read_note(evidence.notes, kProcessor); });
  const ClassNames classes = class_names_in(evidence.notes, kConfig);
  const Family* family =
      std::ranges::find(kFamilies, std::string_view(config["model_type"].scalar), &Family::model_type);
  const bool is_named = family != kFamilies.end();
  if (!is_named) family = family_of_processor(about_note(kProcessor, [&] { return class_of(processor); }));
  Readings readings = family != nullptr ? Readings{{family->preset, family->name}}
                                        : read_structure(evidence, *queries, std::ssize(classes.names));
  for (Reading& reading : readings) {
    reading.classes = classes;
    if (is_named) reading.sources.emplace_back(kConfig);
    if (processor)
      about_note(kProcessor,
                 [&] { apply_processor(processor, config["transformers_version"].scalar, reading); });
  }
  return readings;
}

}  // namespace boxkiln
