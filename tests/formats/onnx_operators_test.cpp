#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.h"
#include "formats/onnx.h"
#include "graph/interpreter.h"
#include "support/errors.h"
#include "support/onnx_writer.h"
#include "support/tensors.h"

namespace boxkiln::testing {
namespace {

/// Imports and runs a model of one node. The first tensor is its input and the others are its weights.
Tensor run(std::int64_t opset, const std::string& op, const std::vector<Tensor>& tensors,
           const std::vector<OnnxAttribute>& attributes = {}, const OnnxWriter::Names& outputs = {"y"}) {
  OnnxWriter writer(opset);
  writer.input("x", tensors[0].shape(), tensors[0].type());
  OnnxWriter::Names inputs{"x"};
  for (const Tensor& tensor : std::span(tensors).subspan(1)) {
    inputs.push_back(tensor ? text("w{}", inputs.size()) : "");
    if (tensor) writer.constant(inputs.back(), tensor);
  }
  const Graph graph =
      import_onnx(writer.node(op, inputs, outputs, attributes).output("y").bytes(), "model.onnx").graph;
  Tensor result = interpret(graph, std::span(tensors).first(1))[0];
  EXPECT_EQ(graph.outputs[0].element, result.type()) << op;
  return result;
}

TEST(OnnxOpsets, SoftmaxTookAllTrailingAxesBefore13) {
  const Tensor zeros(DataType::float32, {1, 2, 2});
  EXPECT_TRUE(holds(run(12, "Softmax", {zeros}), {1, 2, 2}, {0.25F, 0.25F, 0.25F, 0.25F}));
  EXPECT_TRUE(holds(run(13, "Softmax", {zeros}, {{"axis", 1}}), {1, 2, 2}, {0.5F, 0.5F, 0.5F, 0.5F}));
}

TEST(OnnxOpsets, ResizeHadNoHalfPixelBefore11) {
  const Tensor data = floats({2}, {0, 12});
  const Tensor scales = floats({1}, {2});
  EXPECT_TRUE(holds(run(7, "Upsample", {data}, {{"mode", "linear"}, {"scales", std::vector{2.0F}}}), {4},
                    {0, 6, 12, 12}));
  EXPECT_TRUE(holds(run(9, "Upsample", {data, scales}, {{"mode", "linear"}}), {4}, {0, 6, 12, 12}));
  EXPECT_TRUE(holds(run(10, "Resize", {data, scales}, {{"mode", "linear"}}), {4}, {0, 6, 12, 12}));
  EXPECT_TRUE(
      holds(run(11, "Resize", {data, counting({0}), scales}, {{"mode", "linear"}}), {4}, {0, 3, 9, 12}));
  EXPECT_TRUE(
      holds(run(11, "Resize", {data, counting({0}), counting({0}), integer_list({4})}), {4}, {0, 0, 12, 12}));
  EXPECT_TRUE(
      holds(run(18, "Resize", {counting({1, 2}), {}, scales}, {{"axes", Shape{1}}}), {1, 4}, {1, 1, 2, 2}));
}

TEST(OnnxOperators, CornersAreNotAlignedWithAFractionalSizeOfUnknownOrigin) {
  const auto scaled = [](float scale) {
    return run(17, "Resize", {counting({4}), {}, floats({1}, {scale})},
               {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}});
  };
  EXPECT_TRUE(holds(scaled(0.5F), {2}, {1, 4}));
  EXPECT_ERROR(scaled(0.625F), "4 is scaled to 2.5: give sizes instead");
}

TEST(OnnxOpsets, AttributesThatBecameInputsMeanTheSame) {
  struct Row {
    const char* op;
    int since;
    std::vector<OnnxAttribute> attributes;
    std::vector<Tensor> inputs;
    Shape shape;
    std::vector<float> values;
  };
  const auto list = integer_list;
  const std::vector<Row> rows{
      {"Slice",
       10,
       {{"starts", Shape{1}}, {"ends", Shape{9}}, {"axes", Shape{1}}},
       {list({1}), list({9}), list({1})},
       {1, 2},
       {2, 3}},
      {"TopK", 10, {{"k", 2}}, {list({2})}, {1, 2}, {3, 2}},
      {"Clip", 11, {{"max", 2.0F}}, {{}, floats({}, {2})}, {1, 3}, {1, 2, 2}},
      {"Pad",
       11,
       {{"pads", Shape{0, 1, 0, 0}}, {"value", 9.0F}},
       {list({0, 1, 0, 0}), floats({}, {9})},
       {1, 4},
       {9, 1, 2, 3}},
      {"Dropout", 12, {{"ratio", 0.5F}}, {floats({}, {0.5F})}, {1, 3}, {1, 2, 3}},
      {"Squeeze", 13, {{"axes", Shape{0}}}, {list({0})}, {3}, {1, 2, 3}},
      {"Unsqueeze", 13, {{"axes", Shape{2}}}, {list({2})}, {1, 3, 1}, {1, 2, 3}},
      {"Split", 13, {{"split", Shape{1}}}, {list({1})}, {1, 3}, {1, 2, 3}},
      {"ReduceSum", 13, {{"axes", Shape{0}}}, {list({0})}, {1, 3}, {1, 2, 3}},
      {"ReduceMean", 18, {{"axes", Shape{0}}}, {list({0})}, {1, 3}, {1, 2, 3}},
  };
  for (const Row& row : rows) {
    std::vector<Tensor> inputs{counting({1, 3})};
    EXPECT_TRUE(holds(run(row.since - 1, row.op, inputs, row.attributes), row.shape, row.values)) << row.op;
    inputs.insert(inputs.end(), row.inputs.begin(), row.inputs.end());
    EXPECT_TRUE(holds(run(row.since, row.op, inputs), row.shape, row.values)) << row.op;
    EXPECT_ERROR(run(row.since, row.op, inputs, row.attributes), "is not supported in opset");
  }
}

TEST(OnnxOpsets, GemmTakesAnyRankFrom29) {
  const std::vector inputs{counting({1, 1, 2}), counting({2, 2}), floats({2}, {10, 20})};
  EXPECT_TRUE(holds(run(29, "Gemm", inputs, {{"transB", 1}, {"alpha", 2.0F}}), {1, 1, 2}, {20, 42}));
  EXPECT_ERROR(run(28, "Gemm", inputs), "must have rank 2");
}

TEST(OnnxOperators, FunctionsBuiltFromOthers) {
  const Tensor data = floats({2}, {-1, 3});
  EXPECT_TRUE(holds(run(17, "Mean", {data, counting({2}), floats({}, {3})}), {2}, {1, 2.666667F}));
  EXPECT_TRUE(holds(run(17, "Max", {data}), {2}, {-1, 3}));
  EXPECT_TRUE(holds(run(17, "Softsign", {data}), {2}, {-0.5F, 0.75F}));
  EXPECT_TRUE(holds(run(17, "HardSwish", {data}), {2}, {-0.333333F, 3}));
  EXPECT_TRUE(holds(run(17, "Selu", {data}), {2}, {-1.111331F, 3.152103F}));
  EXPECT_TRUE(
      holds(run(17, "IsInf", {floats({2}, {-INFINITY, INFINITY})}, {{"detect_negative", 0}}), {2}, {0, 1}));
  EXPECT_TRUE(holds(run(17, "CastLike", {floats({1}, {-2.7F}), integer_list({0})}), {1}, {-2}));
  EXPECT_EQ(to_integers(run(17, "Clip",
                            {integer_list({0, INT64_MAX}), {}, make_tensor<std::int64_t>({}, {16777217})})),
            (Shape{0, 16777217}));
}

TEST(OnnxOperators, ReductionsAndNormsOfAnyRank) {
  const Tensor data = floats({1, 2, 2}, {1, 3, 10, 30});
  EXPECT_TRUE(holds(run(17, "GlobalAveragePool", {data}), {1, 2, 1}, {2, 20}));
  EXPECT_TRUE(holds(run(17, "Size", {data}), {}, {4}));
  EXPECT_TRUE(holds(
      run(17, "InstanceNormalization", {data, counting({2}), floats({2}, {0, 10})}, {{"epsilon", 0.0F}}),
      {1, 2, 2}, {-1, 1, 8, 12}));
  EXPECT_TRUE(holds(run(21, "GroupNormalization", {floats({1, 2, 1}, {1, 3}), counting({2}), counting({2})},
                        {{"num_groups", 1}, {"epsilon", 0.0F}}),
                    {1, 2, 1}, {0, 4}));
  EXPECT_TRUE(holds(run(23, "RMSNormalization", {floats({2}, {1, 7}), counting({2})}, {{"epsilon", 0.0F}}),
                    {2}, {0.2F, 2.8F}));
  EXPECT_TRUE(holds(run(17, "LpNormalization", {floats({2, 2}, {3, 4, 0, 0})}), {2, 2}, {0.6F, 0.8F, 0, 0}));
  EXPECT_TRUE(holds(run(17, "ReduceLogSumExp", {floats({2}, {500, 500})}), {1}, {500.693147F}));
}

TEST(OnnxOperators, Rearrangements) {
  const Tensor deep = counting({1, 8, 1, 1});
  EXPECT_TRUE(
      holds(run(17, "DepthToSpace", {deep}, {{"blocksize", 2}}), {1, 2, 2, 2}, {1, 3, 5, 7, 2, 4, 6, 8}));
  EXPECT_TRUE(holds(run(17, "DepthToSpace", {deep}, {{"blocksize", 2}, {"mode", "CRD"}}), {1, 2, 2, 2},
                    {1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_TRUE(holds(run(17, "SpaceToDepth", {counting({1, 2, 2, 2})}, {{"blocksize", 2}}), {1, 8, 1, 1},
                    {1, 5, 2, 6, 3, 7, 4, 8}));
  EXPECT_TRUE(holds(run(17, "Trilu", {counting({2, 3}), make_tensor<std::int64_t>({}, {1})}), {2, 3},
                    {0, 2, 3, 0, 0, 6}));
  EXPECT_TRUE(holds(run(17, "ConstantOfShape", {integer_list({1, 2})}, {{"value", integer_list({7})}}),
                    {1, 2}, {7, 7}));
}

TEST(OnnxOperators, Einsum) {
  const auto einsum = [](const char* equation, const std::vector<Tensor>& inputs) {
    return run(17, "Einsum", inputs, {{"equation", equation}});
  };
  EXPECT_TRUE(holds(einsum("bchw, bkc -> bkhw", {counting({1, 2, 1, 2}), counting({1, 2, 2})}), {1, 2, 1, 2},
                    {7, 10, 15, 22}));
  EXPECT_TRUE(holds(einsum("ji", {counting({2, 2})}), {2, 2}, {1, 3, 2, 4}));
  EXPECT_TRUE(holds(einsum("i,i,j->", {counting({2}), counting({2}), counting({3})}), {}, {30}));
  EXPECT_TRUE(holds(einsum("ii->i", {counting({2, 2})}), {2}, {1, 4}));
  EXPECT_TRUE(holds(einsum("...i,i", {counting({2, 1, 2}), counting({2})}), {2, 1}, {5, 11}));
  EXPECT_ERROR(einsum("i->ii", {counting({2})}), "equation 'i->ii'");
}

TEST(OnnxOperators, IntegersWrapAndAreNeverMisread) {
  const auto large = make_tensor<std::uint64_t>({1}, {UINT64_MAX});
  EXPECT_TRUE(holds(run(17, "Add", {large, make_tensor<std::uint64_t>({1}, {3})}), {1}, {2}));
  EXPECT_ERROR(run(17, "Greater", {large, large}), "below 2^63");
  EXPECT_ERROR(run(17, "ReduceMax", {large}), "below 2^63");
  const auto narrow = make_tensor<std::uint16_t>({1}, {300});
  EXPECT_TRUE(holds(run(17, "Mul", {narrow, narrow}), {1}, {90000 - 65536}));
}

TEST(OnnxOperators, NothingIsSilentlyIgnored) {
  const Tensor data = counting({1, 1, 2, 2});
  EXPECT_ERROR(run(17, "Relu", {data}, {{"slope", 2.0F}}),
               "Relu (attribute 'slope' is not supported in opset 17) in node 'y'");
  EXPECT_ERROR(run(17, "LeakyRelu", {data}, {{"alpha", 2}}),
               "node 'y' (LeakyRelu): attribute 'alpha' has the wrong type");
  EXPECT_ERROR(run(17, "Concat", {data}), "attribute 'axis' is missing");
  EXPECT_ERROR(run(17, "Conv", {data, data, counting({1}), data}), "it takes no input 3");
  EXPECT_ERROR(run(17, "Pad", {data, integer_list(Shape(8))}, {{"mode", "smear"}}),
               "mode 'smear' is not supported");
  EXPECT_ERROR(run(17, "Dropout", {data, {}, make_tensor<bool>({}, {true})}), "training mode");
  EXPECT_ERROR(run(17, "Relu", {data}, {}, {"values", "y"}), "output 1 is not supported");
  EXPECT_TRUE(
      holds(run(17, "MaxPool", {data}, {{"kernel_shape", Shape{2, 2}}}, {"y", "unused"}), {1, 1, 1, 1}, {4}));
}

}  // namespace
}  // namespace boxkiln::testing
