#pragma once

#include "boxkiln/build.h"
#include "engine/engine_file.h"

namespace boxkiln {

/// What a user named, read into memory.
struct ModelSource {
  std::string name;  ///< For messages.
  /// The local files that it was read from: the model or engine, then any external weights.
  std::vector<std::string> files;
  bool is_engine = false;
  bool is_uff = false;
  EngineContents contents;
};

/// Reads an ONNX, UFF or engine file, or hf://OWNER/NAME[/FILE]. Of `build`, it uses what shapes the graph:
/// the outputs' names and, for UFF, the inputs' shapes and order.
ModelSource read_source(const std::string& model, const LoadOptions& load, const BuildOptions& build = {});

/// Drops the plans if they were made for other settings.
void apply_options(ModelSource& source, const BuildOptions& build);

/// The recipe that the source stores, or else the one that is recognised, of which `load` hears. The
/// overrides are not applied. Throws, saying what is needed, if there is none.
Recipe recipe_of(const ModelSource& source, const BuildOptions& build, const LoadOptions& load,
                 const RecipeOverrides& overrides = {});

/// Gives a source with no recipe the one that is recognised, if any. Its options must have been applied.
void adopt_recipe(ModelSource& source, const LoadOptions& load);

/// Applies the options, and joins the source to its device. Nothing is compiled yet.
Engine make_engine(ModelSource source, const BuildOptions& build, const LoadOptions& load);
Engine make_engine(Graph graph, const BuildOptions& build = {}, const LoadOptions& load = {});

/// `build_engine` for a source that has been read.
BuildResult build_engine(ModelSource source, const std::string& path, const BuildOptions& build,
                         const LoadOptions& load, Overwrite overwrite);

}  // namespace boxkiln
