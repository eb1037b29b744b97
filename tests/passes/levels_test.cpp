#include "support/op_cases/levels.h"

#include <gtest/gtest.h>

#include "backend/describe.h"
#include "graph/interpreter.h"
#include "graph/ops/layer.h"
#include "graph/ops/linear_quantization.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/quantize.h"
#include "passes/lower_levels.h"
#include "passes/rebatch.h"

namespace boxkiln::testing {
namespace {

using enum DataType;

class LowerLevels : public ::testing::Test {
 protected:
  /// Checks that the passes keep the numbers, and lists the nodes that are left. "8:" marks an 8-bit layer.
  std::string after_passes(const std::vector<ValueId>& outputs) {
    for (const ValueId value : outputs) s.output(value);
    result = s.optimized();
    return checked();
  }

  std::string checked() {
    s.expect_results(interpret(result, s.inputs));
    std::vector<std::string> nodes;
    for (const Node& node : result.nodes) {
      const bool is_layer = node.as<Conv>() || node.as<Dense>();
      nodes.push_back((is_layer && multiplies_levels(node) ? "8:" : "") + describe(node));
    }
    return join(nodes, " ");
  }

  ValueId layer(ValueId data, const Rounding& rounding = kSigned) {
    return quantized_conv(s, rounded(s, data, rounding), 8, 3);
  }
  ValueId first_layer() { return layer(s.input({1, 4, 6, 6}, 2)); }

  Sketch s;
  Graph result;
};

constexpr const char* kOnnxRuntimeResnet =
    "Quantize 8:Conv+quantize Pool 8:Conv+quantize 8:Conv+round+scale+residual+quantize 8:Conv+quantize "
    "8:Conv+quantize 8:Conv+round+scale+residual+quantize Dequantize";

TEST_F(LowerLevels, OnnxRuntimesResnetIsAChainOfLayers) {
  EXPECT_EQ(after_passes({resnet_for_onnx_runtime(s, uint8)}), kOnnxRuntimeResnet);
}

TEST_F(LowerLevels, SignedLevelsFromTheLowestUpAreHeldUnsigned) {
  EXPECT_EQ(after_passes({resnet_for_onnx_runtime(s, int8)}), kOnnxRuntimeResnet);
  const Node& last = result.nodes[result.nodes.size() - 2];
  EXPECT_EQ(result.type(last.inputs[kLayerData]).element, uint8);
  EXPECT_EQ(last.as<Conv>()->epilogue.levels.data_zero, 0);
}

TEST_F(LowerLevels, LevelsThatLeaveTheGraphKeepTheirType) {
  const Rounding lowest{{int8, INT8_MIN}};
  const ValueId levels = quantize(s, first_layer(), lowest);
  EXPECT_EQ(after_passes(
                {s.transpose(levels, {0, 2, 3, 1}), quantized_conv(s, dequantize(s, levels, lowest), 4, 3)}),
            "Quantize 8:Conv+quantize Transpose 8:Conv");
}

TEST_F(LowerLevels, PaddingFollowsAChangeOfType) {
  const ValueId padded = s.add(Pad(), {first_layer(), s.list({0, 1, 0, 0, 0, 2, 0, 0})});
  EXPECT_EQ(after_passes({layer(padded, {{uint8, 128}})}), "Quantize 8:Conv+quantize Pad 8:Conv");
  EXPECT_EQ(result.type(result.nodes[2].outputs[0]).element, int8);
}

TEST_F(LowerLevels, TensorRtsResnetIsAChainOfLayers) {
  EXPECT_EQ(after_passes({resnet_for_tensorrt(s)}),
            "Quantize 8:Conv+relu+quantize Pool 8:Conv+relu+quantize 8:Conv+residual+relu+quantize "
            "8:Conv+relu+quantize 8:Conv+quantize 8:Conv+residual+relu");
}

TEST_F(LowerLevels, RebatchingKeepsTheLayers) {
  s.output(resnet_for_onnx_runtime(s, uint8));
  s.graph = rebatch(s.graph, 2, std::array<std::size_t, 1>{0});
  s.inputs[0] = whole_numbers(float32, {2, 3, 36, 28}, -2, 2);
  EXPECT_EQ(after_passes({}), kOnnxRuntimeResnet);
}

TEST_F(LowerLevels, AFloatReaderOfRoundedValuesLeavesThemLevels) {
  const ValueId x = rounded(s, first_layer(), kAsymmetric);
  EXPECT_EQ(after_passes({quantized_conv(s, x, 4, 1), softmax(s, x, 1)}),
            "Quantize 8:Conv+quantize Dequantize 8:Conv Softmax");
}

TEST_F(LowerLevels, AReaderOfUnroundedValuesGetsThem) {
  const ValueId x = first_layer();
  EXPECT_EQ(after_passes({layer(x), layer(x), x}), "Quantize 8:Conv Quantize 8:Conv 8:Conv");
}

TEST_F(LowerLevels, PartsOfAConcatenationTakeItsSteps) {
  const ValueId x = s.input({1, 4, 6, 6});
  const ValueId coarse = rounded(s, layer(x), {{uint8, 7}, {1.0F / 16}});
  EXPECT_EQ(after_passes({layer(s.concat({coarse, layer(x)}, 1))}),
            "Quantize 8:Conv+round+scale+quantize 8:Conv+quantize Concat 8:Conv");
}

TEST_F(LowerLevels, StepsOfEachChannelFollowAShuffle) {
  Rounding rounding{{}, {}};
  for (int channel = 0; channel < 4; ++channel) rounding.steps.push_back(std::ldexp(1.0F, -3 - channel));
  const ValueId pairs = s.transpose(s.reshape(first_layer(), {1, 2, 4, 6, 6}), {0, 2, 1, 3, 4});
  EXPECT_EQ(after_passes({quantize(s, s.slice(s.reshape(pairs, {1, 8, 6, 6}), 1, 3, 7), rounding)}),
            "Quantize 8:Conv+quantize Reshape Transpose Reshape Slice");
}

TEST_F(LowerLevels, ALayerFindsItsLevelsBehindMovementAndPadding) {
  const ValueId pooled = pool(s, rounded(s, first_layer(), kAsymmetric), Pool::Mode::max, square_window(3));
  EXPECT_EQ(
      after_passes({quantized_conv(s, s.add(Pad(), {pooled, s.list({0, 0, 0, 0, 0, 0, 1, 1})}), 4, 3, 2)}),
      "Quantize 8:Conv+quantize Pool 8:Conv");
}

TEST_F(LowerLevels, AReluBetweenEqualRoundingsJoinsTheLayer) {
  EXPECT_EQ(after_passes({layer(relu(s, rounded(s, first_layer(), kSigned)))}),
            "Quantize 8:Conv+relu+quantize 8:Conv");
}

TEST_F(LowerLevels, WeightsWithAZeroPointStayExact) {
  const ValueId x = rounded(s, s.input({1, 4, 5, 5}), kAsymmetric);
  EXPECT_EQ(after_passes({s.add(Conv(), {x, quantized_weights(s, {3, 4, 3, 3}, 0, uint8, {128})}),
                          s.add(Conv(), {x, quantized_weights(s, {3, 4, 3, 3}, 0, uint8, {0, 255, 77})})}),
            "Quantize 8:Conv 8:Conv 8:Conv+residual");
}

TEST_F(LowerLevels, WhatNoLayerCanTakeRunsInFloat) {
  const ValueId x = s.input({1, 4, 5, 5});
  const ValueId steps_along_depth = quantized_weights(s, {3, 4, 1, 1}, 1);
  const Rounding channels{{}, {0.5F, 0.25F, 0.5F, 0.125F}};
  EXPECT_EQ(
      after_passes({quantized_conv(s, x, 3, 1), s.add(Conv(), {rounded(s, x, kSigned), steps_along_depth}),
                    quantized_conv(s, rounded(s, x, channels), 3, 1),
                    s.add(ConvTranspose(), {rounded(s, x, kSigned), quantized_weights(s, {4, 2, 2, 2}, 1)})}),
      "Conv Quantize Dequantize Conv Quantize Dequantize Conv ConvTranspose");
}

TEST_F(LowerLevels, SeveralZeroPointsBecomeArithmetic) {
  QuantizeLinear forth;
  DequantizeLinear back;
  forth.scale = back.scale = {{0.01F, -0.02F}, {3, 200}};
  EXPECT_EQ(after_passes({s.add(back, {s.add(forth, {s.input({5, 2, 7}, 3)})})}),
            "div+round+add+clip+cast+cast+sub+mul");
}

TEST_F(LowerLevels, TakesPairsAroundALayerThatIsFusedAlready) {
  const ValueId step = s.number(1.0F / 64);
  const auto pair = [&](ValueId value) {
    return s.add(Dequantize(), {s.add(Quantize(), {value, step}), step});
  };
  Conv op;
  op.epilogue.last = {Function::relu};
  const ValueId x = pair(s.input({1, 4, 5, 5}));
  const ValueId weights =
      s.add(Dequantize(), {s.constant(whole_numbers(int8, {4, 4, 1, 1}, -127, 127)), step});
  s.output(pair(s.add(op, {x, weights, kNoValue, x})));
  result = s.graph;
  lower_levels(result);
  EXPECT_EQ(checked(), "Quantize 8:Conv+residual+relu+quantize Dequantize");
}

TEST_F(LowerLevels, OnlyQuantisedDataCountsAsCarriedScales) {
  const ValueId x = quantized_conv(s, s.input({1, 4, 5, 5}), 3, 1);
  EXPECT_FALSE(carries_scales(s.graph));
  rounded(s, x, kSigned);
  EXPECT_TRUE(carries_scales(s.graph));
}

}  // namespace
}  // namespace boxkiln::testing
