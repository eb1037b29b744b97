#include <algorithm>

#include "recipe/recognition/evidence.h"

// PaddleDetection's exports, with or without the file that describes their preprocessing.
namespace boxkiln {
namespace {

void read_resize(const Document& step, Reading& reading) {
  constexpr int kLinear = 1;
  constexpr int kCubic = 2;
  InputSpec& input = reading.spec.input;
  const Document& size = step["target_size"];
  const std::int64_t height = (size.items.empty() ? size : size.items[0]).size();
  const std::int64_t width = (size.items.empty() ? size : size.items.back()).size();
  if (step["keep_ratio"].flag(true)) {
    input.resize = Resizing::keep_ratio;
    input.edges = {std::min(height, width), std::max(height, width)};
    input.pad_with_mean = true;
  } else {
    input.size = {width, height};
  }
  const double filter = step["interp"].number(kLinear);
  if (filter == kCubic) input.filter = ResizeFilter::opencv_cubic;
  if (filter != kCubic && filter != kLinear)
    reading.assumptions.push_back(text("a linear filter in place of OpenCV's filter {}", filter));
}

void read_step(const Document& step, Reading& reading) {
  constexpr float kPadding = 114;
  InputSpec& input = reading.spec.input;
  const std::string type = step["type"].word();
  if (type == "Resize") {
    read_resize(step, reading);
  } else if (type == "NormalizeImage") {
    const Document none;
    const bool normalises = step["norm_type"].word("mean_std") == "mean_std";
    normalise_by(input, (normalises ? step["mean"] : none).numbers(3, 0),
                 (normalises ? step["std"] : none).numbers(3, 1),
                 step["is_scale"].flag(true) ? 1.0 / 255 : 1);
  } else if (type == "PadStride") {
    if (input.resize == Resizing::keep_ratio && step["stride"].number(0) > 0)
      input.multiple = step["stride"].size();
  } else if (type == "Pad" && step["size"].items.size() == 2) {
    input.size = {step["size"].items[1].size(), step["size"].items[0].size()};
    input.pad = static_cast<float>(step["fill_value"].numbers(3, kPadding)[0]);
    input.pad_with_mean = false;
  } else if (type != "Permute") {
    fail_unsupported("its step '{}' is not supported; write a recipe and give it with --recipe", type);
  }
}

void apply_file(const Document& file, Reading& reading) {
  reading.spec.select.score = static_cast<float>(file["draw_threshold"].number(reading.spec.select.score));
  if (!file["Preprocess"]) return;
  reading.spec.input = {};
  for (const Document& step : file["Preprocess"].items) read_step(step, reading);
  validate(reading.spec);
  reading.knows_pixels = true;
}

/// Whether there is one.
bool apply_side_file(const Evidence& evidence, Reading& reading) {
  for (const char* name : {"inference.yml", "infer_cfg.yml"}) {
    if (!evidence.notes.contains(name)) continue;
    about_note(name, [&] { apply_file(read_note(evidence.notes, name), reading); });
    reading.classes = class_names_in(evidence.notes, name);
    reading.sources.emplace_back(name);
    return true;
  }
  return false;
}

/// NanoDet has the same outputs but other pixels, so the exporter has to tell them apart.
Readings read_levels(const Evidence& evidence) {
  const auto producer = evidence.notes.find("producer");
  const bool is_signed = producer != evidence.notes.end();
  if (is_signed && !producer->second.starts_with("Paddle")) return {};
  Reading reading("picodet-raw", "PicoDet without its post-processing");
  if (is_signed) reading.spec.head.strides.clear();
  if (!evidence.suits(reading.spec.head)) return {};
  if (apply_side_file(evidence, reading) || is_signed) return {reading};
  return {reading, {"nanodet", "NanoDet"}};
}

}  // namespace

Readings read_as_paddle(const Evidence& evidence) {
  if (evidence.inputs.count(NetworkInputs::Role::pair) == 0) return read_levels(evidence);
  Reading reading("picodet", "a PaddleDetection model, such as PicoDet");
  const auto holds_rows = [](const NetworkOutput& it) {
    return it.outline.empty() || (it.outline.size() == 2 && is_floating(it.element));
  };
  if (std::ranges::none_of(evidence.outputs, holds_rows) || evidence.suits({.type = HeadType::rtdetr}) ||
      !evidence.suits(reading.spec.head)) {
    return {};
  }
  if (evidence.has_operator("GridSample")) {
    reading.family = "PaddleDetection's RT-DETR";
    reading.spec.input = {.std = {255, 255, 255}, .filter = ResizeFilter::opencv_cubic};
  }
  apply_side_file(evidence, reading);
  return {reading};
}

}  // namespace boxkiln
