#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace boxkiln {

struct OnnxModel {
  /// Only constants and inputs of fixed shape have types. Every floating-point tensor is float32, ports
  /// included, whatever the file says.
  Graph graph;
  std::int64_t opset = 0;
  std::string producer;  ///< "pytorch 2.8.0"; may be empty.
  /// The paths of the files that weights were read from, sorted.
  std::vector<std::string> external_files;
  std::map<std::string, std::string> metadata;
};

/// `source` is the file that `bytes` came from: messages name it, and external weights must lie in or below
/// its folder. The result does not refer to `bytes`. Any `output_names` replace the model's outputs.
OnnxModel import_onnx(std::string_view bytes, const std::string& source,
                      const std::vector<std::string>& output_names = {});

/// By its first bytes alone, which UFF shares.
bool looks_like_onnx(std::string_view bytes);

OnnxModel load_onnx(const std::string& path);

}  // namespace boxkiln
