#pragma once

#include "graph/ops/levels.h"
#include "support/op_cases/table.h"

// Writes graphs as quantisers do. Steps are powers of two, so no order of sums changes a level, and neither
// does FP16.
namespace boxkiln::testing {

void add_level_cases(CaseTable& table);

/// With one step, or one for each channel.
struct Rounding {
  Levels levels;
  std::vector<float> steps{1.0F / 64};
};

inline const Rounding kSigned{};
inline const Rounding kAfterRelu{{DataType::uint8, 0}, {1.0F / 128}};
inline const Rounding kAsymmetric{{DataType::uint8, 101}};

ValueId quantize(Sketch& s, ValueId data, const Rounding& rounding);
ValueId dequantize(Sketch& s, ValueId levels, const Rounding& rounding);
/// Quantises and dequantises.
ValueId rounded(Sketch& s, ValueId data, const Rounding& rounding);

/// Dequantised random levels, with a step for each filter along `axis`. `zeros` are used in turn.
ValueId quantized_weights(Sketch& s, const Shape& shape, std::int64_t axis = 0,
                          DataType element = DataType::int8, const Shape& zeros = {0});
ValueId quantized_bias(Sketch& s, std::int64_t filters);
/// As `padded_conv` and `linear`, with such weights and bias.
ValueId quantized_conv(Sketch& s, ValueId data, std::int64_t filters, std::int64_t kernel,
                       std::int64_t stride = 1, std::int64_t groups = 1);
ValueId quantized_linear(Sketch& s, ValueId data, std::int64_t features);

/// A stem, a max-pool and two residual blocks, the second with a layer on its shortcut. ONNX Runtime rounds
/// every result and leaves ReLU to the range; TensorRT's tools round what layers and sums read.
ValueId resnet_for_onnx_runtime(Sketch& s, DataType element);
ValueId resnet_for_tensorrt(Sketch& s);

}  // namespace boxkiln::testing
