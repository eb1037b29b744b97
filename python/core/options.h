#pragma once

#include "bindings.h"
#include "boxkiln/image_view.h"
#include "build/source.h"

namespace boxkiln::python {

/// The keywords that Engine, Detector, build and verify share, as boxkiln._options has converted them.
class Options {
 public:
  explicit Options(const nb::dict& given);

  const LoadOptions& load() const { return load_; }
  ModelSource read(const std::string& model) const { return read_source(model, load_, build_); }
  /// With the recipe that was given, or else the source's own if it is to be changed or is `needed`.
  BuildOptions build_for(const ModelSource& source, bool needed) const;
  /// With the single fields that were given.
  Recipe changed(const Recipe& recipe) const;

 private:
  LoadOptions load_;
  BuildOptions build_;
  std::string recipe_name_;
  RecipeOverrides overrides_;
  std::optional<std::vector<std::string>> class_names_;
  std::optional<PixelFormat> channels_;
};

}  // namespace boxkiln::python
