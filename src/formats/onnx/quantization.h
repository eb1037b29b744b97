#pragma once

#include "formats/onnx/node_reader.h"

// What the importers of quantised operators share.
namespace boxkiln::onnx {

/// The inputs and attributes that say what a tensor's levels stand for.
struct ScaleInputs {
  ValueId scale = kNoValue;
  ValueId zero = kNoValue;  ///< It may be left out.
  std::int64_t axis = 1;
  std::int64_t block = 0;  ///< If not 0, so many positions along the axis share a scale.
};

/// The node's input `index` is a scale, and the next its zero point.
ScaleInputs scale_inputs(NodeReader& node, std::size_t index, std::int64_t axis = 1);

ValueId quantized(NodeReader& node, ValueId data, const ScaleInputs& inputs, DataType element);
ValueId dequantized(NodeReader& node, ValueId levels, const ScaleInputs& inputs);
/// The node's input `index` holds levels, and the next two their scale and zero point.
ValueId dequantized_input(NodeReader& node, std::size_t index, std::int64_t axis = 1);
/// A bias counts in the steps of a layer's sums.
ValueId dequantized_bias(NodeReader& node, ValueId bias, ValueId data_scale, ValueId weight_scale);

/// For the operators in the com.microsoft domain that ONNX Runtime's quantiser writes.
Importers onnx_runtime_importers();

}  // namespace boxkiln::onnx
