#pragma once

#include "boxkiln/engine.h"
#include "boxkiln/image.h"
#include "check/compare_boxes.h"
#include "check/compare_tensors.h"
#include "check/layers.h"

namespace boxkiln {

struct VerifyOptions {
  std::vector<std::string> images;  ///< These need the engine to have a recipe.
  std::optional<double> rtol;
  std::optional<double> atol;
  bool draw = false;
  bool layers = false;
};

struct VerifiedInput {
  std::string source;  ///< Empty for the generated picture.
  std::vector<TensorComparison> tensors;
  std::vector<BoxComparison> boxes;
  std::string fault;  ///< Why the engine gave no boxes, if it failed to.
};

struct VerifyReport {
  std::string reference_version;
  /// Why the reference ran our conversion, which shares our importer; empty if it ran the model itself.
  std::string reason_to_convert;
  std::vector<VerifiedInput> inputs;
  /// In fp32 and int8, or with tolerances given, or with no picture. Otherwise the boxes alone decide.
  bool tensors_decide = true;
  bool detections_checked = false;
  bool passed = false;
  std::string conclusion;  ///< The reason, as a sentence.
  /// If asked for: the search on one of the inputs, the first that fails if any does.
  std::optional<LayerReport> layers;
  std::size_t layers_input = 0;
  /// If the engine rounds to 8 bits: what it is held to, as a sentence.
  std::string int8_measure;
  Image picture;  ///< If asked for: each image with the reference's boxes, beside it with the engine's.
};

/// Fills in `passed` and `conclusion` from the rest.
void conclude(VerifyReport& report);

/// Runs the model in ONNX Runtime, and the engine, on the same inputs.
VerifyReport verify_engine(const ReferenceSource& model, const Engine& engine, const VerifyOptions& options);

}  // namespace boxkiln
