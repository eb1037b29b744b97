#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "boxkiln/engine.h"
#include "boxkiln/recipe.h"
#include "boxkiln/tactics.h"

namespace boxkiln {

struct NamedShape {
  std::string input;  ///< May be empty if only one input has that many axes.
  Shape shape;        ///< Batch included.
};

/// How the caller lays out a UFF model's inputs.
enum class InputOrder { nchw, nhwc, nc };

/// What an engine stores besides its network. When the source is an engine, what is left unset here stays
/// as that engine has it.
struct BuildOptions {
  std::optional<Precision> precision;          ///< fp32 by default.
  std::optional<std::size_t> workspace_bytes;  ///< Kernels' scratch memory; 256 MiB by default.
  std::optional<std::int64_t> batch;           ///< The most that a call may bring.
  std::vector<NamedShape> shapes;              ///< To tune for. They register a UFF model's inputs.
  std::vector<NamedShape> min_shapes;
  std::vector<NamedShape> max_shapes;
  std::optional<Recipe> recipe;
  std::vector<std::string> output_names;  ///< Tensors to give instead of the model's own outputs.
  std::optional<InputOrder> input_order;  ///< For UFF; by default, whichever the input's shape suggests.
  std::optional<Tactics> tactics;         ///< All by default.
  /// Layers that fp16 and int8 leave in FP32: names of nodes or of their outputs, with * and ? as wildcards.
  std::vector<std::string> fp32_layers;
  /// Sample pictures, on which int8 finds its scales and fp16 what else has to stay FP32. It takes a recipe.
  std::string calibration_folder;
  /// A TensorRT calibration cache, which gives int8 its scales instead.
  std::string calibration_cache;
  /// How far int8's detections may part from FP32's on the sample pictures, from 0 to 1.
  std::optional<double> max_drop;
};

/// An engine from an ONNX, UFF or engine file, or hf://OWNER/NAME[/FILE]. Downloads and plans are cached.
Engine open_model(const std::string& model, const BuildOptions& build = {}, const LoadOptions& load = {});

/// What `build_engine` does when its target exists.
enum class Overwrite {
  stale_engine,  ///< Keep an engine that is up to date, replace one that is not, and refuse any other file.
  always,
};

struct BuildResult {
  Engine engine;
  bool written = false;  ///< False if the file was up to date.
};

/// Plans `model` for a device and writes an engine file, whole or not at all.
BuildResult build_engine(const std::string& model, const std::string& path, const BuildOptions& build = {},
                         const LoadOptions& load = {}, Overwrite overwrite = Overwrite::stale_engine);

}  // namespace boxkiln
