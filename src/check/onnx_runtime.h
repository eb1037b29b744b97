#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/op.h"

namespace boxkiln {

struct OnnxBytes {
  std::string bytes;
};

/// "1.24.2".
std::string onnx_runtime_version();

/// A model in real ONNX Runtime, on the CPU, with its optimisations off. The library is the one that
/// $BOXKILN_ONNXRUNTIME names; or else libonnxruntime.so.1; or else that of the active Python's wheel.
class OnnxRuntimeModel {
 public:
  /// `plugin`, if any, is a library of custom operators.
  explicit OnnxRuntimeModel(const std::string& path, const std::string& plugin = "");
  /// The model with some of its inner tensors as further outputs.
  OnnxRuntimeModel(const std::string& path, const std::string& plugin, const std::vector<std::string>& inner);
  explicit OnnxRuntimeModel(const OnnxBytes& model);
  OnnxRuntimeModel(const OnnxRuntimeModel&) = delete;
  OnnxRuntimeModel& operator=(const OnnxRuntimeModel&) = delete;
  ~OnnxRuntimeModel();

  std::vector<std::string> output_names() const;
  /// Inputs are converted to the types that the model declares, and floating-point outputs to float32.
  std::vector<Tensor> run(const std::vector<std::string>& input_names, Tensors inputs,
                          const std::vector<std::string>& output_names) const;

 private:
  struct Session;
  std::unique_ptr<Session> session_;
};

}  // namespace boxkiln
