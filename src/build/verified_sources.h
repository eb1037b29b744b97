#pragma once

#include "build/source.h"
#include "check/reference_model.h"

namespace boxkiln {

struct VerifiedSources {
  ReferenceSource reference;
  ModelSource engine;  ///< What the engine is made from.
};

/// The two sides of `verify`. With no `engine_path`, the model may be an engine too, and its own model is
/// then looked for. `read_model` is called only if the engine does not hold that model's graph already.
VerifiedSources read_for_verifying(const std::string& model_path, const std::string& engine_path,
                                   const LoadOptions& load, const std::function<ModelSource()>& read_model);

}  // namespace boxkiln
