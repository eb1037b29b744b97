#include <algorithm>
#include <utility>

#include "recipe/recognition/evidence.h"

// MMDetection's exports, with or without mmdeploy's pipeline.json.
namespace boxkiln {
namespace {

constexpr const char* kPipeline = "pipeline.json";

/// Width and height, from a number or from a height and a width.
Shape sides_of(const Document& size) {
  return {(size.items.empty() ? size : size.items.back()).size(),
          (size.items.empty() ? size : size.items[0]).size()};
}

class PipelineReader {
 public:
  explicit PipelineReader(InputSpec& input) : input_(input) { input = {.channels = PixelFormat::bgr}; }

  void read(const Document& step) {
    constexpr std::array<std::string_view, 6> kHarmless{"LoadImageFromFile", "LoadAnnotations",
                                                        "ImageToTensor",     "DefaultFormatBundle",
                                                        "Collect",           "PackDetInputs"};
    const std::string type = step["type"].word();
    if (type == "Resize") {
      resize(step);
    } else if (type == "LetterResize") {
      input_.resize = Resizing::letterbox_rounded;
      input_.size = sides_of(step["scale"]);
      pad(step);
    } else if (type == "Pad") {
      pad(step);
    } else if (type == "Normalize") {
      normalise_by(input_, step["mean"].numbers(3, 0), step["std"].numbers(3, 1), 1);
      if (step["to_rgb"].flag(true)) input_.channels = PixelFormat::rgb;
      is_normalised_ = true;
    } else if (std::ranges::count(kHarmless, type) == 0) {
      fail_unsupported("its step '{}' is not supported; write a recipe and give it with --recipe", type);
    }
  }

 private:
  void resize(const Document& step) {
    const Shape sides = sides_of(step["size"]);
    if (step["keep_ratio"].flag(false)) {
      input_.resize = Resizing::keep_ratio;
      input_.edges = {std::ranges::min(sides), std::ranges::max(sides)};
    } else {
      input_.size = sides;
    }
  }

  /// The first padding gives the value.
  void pad(const Document& step) {
    if (input_.resize == Resizing::keep_ratio) {
      if (step["size"]) input_.size = sides_of(step["size"]);
      if (step["pad_to_square"].flag(false)) input_.size = {input_.edges[1], input_.edges[1]};
      input_.multiple = std::max(input_.multiple, step["size_divisor"].size());
    }
    if (std::exchange(is_padded_, true)) return;
    const Document& value = step["pad_val"];
    input_.pad =
        static_cast<float>((value.kind == Document::Kind::table ? value["img"] : value).numbers(3, 0)[0]);
    input_.pad_with_mean = is_normalised_;
  }

  InputSpec& input_;
  bool is_normalised_ = false;
  bool is_padded_ = false;
};

bool has_dets_and_labels(const Evidence& evidence) {
  const auto holds_dets = [](const NetworkOutput& it) {
    if (!is_floating(it.element) || it.outline.size() == 1 || it.outline.size() > 3) return false;
    return it.outline.empty() || it.outline.back() < 0 ? it.name == "dets" : it.outline.back() == 5;
  };
  return evidence.inputs.all().size() == 1 && evidence.outputs.size() <= 3 &&
         std::ranges::count_if(evidence.outputs, holds_dets) == 1;
}

}  // namespace

Readings read_as_mmdetection(const Evidence& evidence) {
  Reading reading("mmdet", "an MMDetection model");
  if (!has_dets_and_labels(evidence) || !evidence.suits(reading.spec.head)) return {};
  if (!evidence.notes.contains(kPipeline)) return {reading};
  about_note(kPipeline, [&] {
    const Document file = read_note(evidence.notes, kPipeline);
    PipelineReader reader(reading.spec.input);
    for (const Document& task : file["pipeline"]["tasks"].items) {
      for (const Document& step : task["transforms"].items) reader.read(step);
    }
    validate(reading.spec);
  });
  reading.sources.emplace_back(kPipeline);
  reading.knows_pixels = true;
  return {reading};
}

}  // namespace boxkiln
