#pragma once

#include <map>

#include "backend/kept_tensors.h"
#include "boxkiln/precision.h"
#include "boxkiln/tactics.h"
#include "engine/shape_range.h"
#include "graph/graph.h"
#include "passes/scale_table.h"

namespace boxkiln {

using PlanEntries = std::map<std::string, std::string>;

/// The PlanStore entries that one device's programs used.
struct StoredPlan {
  std::string key;     ///< DeviceInfo::plan_key.
  std::string device;  ///< DeviceInfo::name.
  PlanEntries entries;
};

/// The build options, resolved against the model.
struct EngineSettings {
  Precision precision = Precision::fp32;
  std::int64_t workspace_bytes = std::int64_t{256} << 20;
  std::vector<ShapeRange> ranges;  ///< One for each input.
  std::string recipe;
  Tactics tactics = Tactics::all;
  KeptTensors kept;
  ScaleTable scales;  ///< Empty unless the precision is int8.

  bool operator==(const EngineSettings&) const = default;
};

/// How an int8 engine fared against FP32 on the pictures that calibration held back.
struct GateRecord {
  double agreement = 0;  ///< From 0 to 1.
  std::int64_t pictures = 0;
  std::int64_t boxes = 0;
  std::vector<std::string> returned_layers;  ///< Those that went back to float, the most harmful first.
};

/// What an engine file holds.
struct EngineContents {
  Graph graph;
  std::string source_path;  ///< Where the model was, for `verify` to look for it.
  std::string source_hash;  ///< Of the model's bytes, external weights included.
  std::string built_by;     ///< Boxkiln's version.
  EngineSettings settings;
  std::vector<StoredPlan> plans;
  /// The model's metadata and the files that lay beside it, by name, for recognising a recipe.
  std::map<std::string, std::string> notes;
  std::optional<GateRecord> gate;
};

std::string encode_engine(const EngineContents& contents);
/// The graph's constants borrow from `file`, which they keep alive.
EngineContents decode_engine(std::string file);
/// Errors name the file.
EngineContents read_engine(const std::string& path);

}  // namespace boxkiln
