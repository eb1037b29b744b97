#pragma once

#include "base/embedded_file.h"
#include "build/source.h"
#include "command.h"

namespace boxkiln::cli {

/// MODEL, and the options that every command takes for it.
class ModelOptions {
 public:
  ModelOptions();
  /// Call this first, for MODEL to be the first positional argument.
  void declare_model(Arguments& arguments);
  void declare_options(Arguments& arguments);

  const std::string& model() const { return model_; }
  const LoadOptions& load() const { return load_; }
  void use_device(std::string device) { load_.device = std::move(device); }
  /// Whether the user has settled the batch, by --batch or by a shape.
  bool gives_batch() const { return build_.batch || !build_.shapes.empty() || !build_.max_shapes.empty(); }
  /// MODEL, and the files that --recipe and --labels may name.
  std::vector<std::string> input_files() const;
  /// What --score, --iou and --agnostic ask for.
  RecipeOverrides selection() const {
    return {.score = overrides_.score, .iou = overrides_.iou, .agnostic = agnostic_};
  }
  /// With the recipe that was given or else the source's own if there are changes to make to it.
  BuildOptions build_for(const ModelSource& source) const;

  /// Where an input file is, with the help of --data-dir.
  std::string locate(const std::string& path) const;
  void load_plugins() const;
  /// Loads the plugins first.
  ModelSource read() const;
  Engine open(ModelSource source) const;
  /// The same, but with a recipe that is recognised if need be. Throws if there is none.
  Engine open_detector(ModelSource source) const;
  /// The same, but it says that any options for a recipe have no effect.
  Engine open_network(ModelSource source) const;

 private:
  void declare_recipe(Arguments& arguments);
  bool changes_recipe() const;
  std::string locate_unless_built_in(const std::string& name, std::span<const EmbeddedFile> built_in) const;

  std::string model_;
  std::vector<std::string> data_dirs_;
  std::vector<std::string> plugins_;
  LoadOptions load_;
  BuildOptions build_;
  std::string recipe_;
  std::string channels_;
  RecipeOverrides overrides_;
  bool agnostic_ = false;
};

/// Throws if writing `output` would replace one of `inputs`.
void refuse_overwriting(const std::string& output, const std::vector<std::string>& inputs);

}  // namespace boxkiln::cli
