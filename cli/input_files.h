#pragma once

#include <string>
#include <vector>

#include "model_options.h"

namespace boxkiln::cli {

/// In the order of the engine's inputs.
struct InputFiles {
  std::vector<std::string> paths;
  std::vector<Tensor> tensors;
};

/// Reads the arrays that the values of `--input` name, which must be one for each of the engine's inputs.
InputFiles read_input_files(const ModelOptions& model, const Engine& engine,
                            const std::vector<std::string>& arguments);

}  // namespace boxkiln::cli
