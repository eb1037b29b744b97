#pragma once

#include <map>

#include "check/onnx_runtime.h"
#include "graph/graph.h"

namespace boxkiln {

/// The model that an engine is checked against.
struct ReferenceSource {
  std::string path;
  bool is_uff = false;
  Graph graph;         ///< As imported from `path`.
  std::string plugin;  ///< A library of custom operators for ONNX Runtime, if any.
};

/// The node that writes a tensor.
struct TensorOrigin {
  std::string node;
  std::string op;
};
using TensorOrigins = std::map<std::string, TensorOrigin>;

/// ONNX Runtime on the model's own file or, where it cannot run that, on our conversion of it.
class ReferenceModel {
 public:
  explicit ReferenceModel(const ReferenceSource& source);

  /// Why the conversion is used; empty if it is not.
  const std::string& reason_to_convert() const { return reason_to_convert_; }
  /// Whether the model's own file rounds tensors to 16 bits, and so is less exact than an fp32 engine.
  bool rounds_to_half() const { return rounds_to_half_; }
  /// Tensors are in the order of the graph's ports.
  std::vector<Tensor> run(Tensors inputs);

  /// The tensors that `run_to` can give, for inputs of these shapes.
  TensorOrigins inner_tensors(std::span<const Shape> shapes) const;
  std::vector<Tensor> run_to(Tensors inputs, const std::vector<std::string>& names) const;

 private:
  const ReferenceSource& source_;
  std::string reason_to_convert_;
  bool rounds_to_half_ = false;
  TensorOrigins origins_;  ///< Of the model's own file.
  std::unique_ptr<OnnxRuntimeModel> model_;
  std::vector<Shape> converted_for_;
};

}  // namespace boxkiln
