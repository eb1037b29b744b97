#include <gtest/gtest.h>

#include <algorithm>

#include "backend/cuda/plan/fusions.h"
#include "backend/cuda/plan/schedule.h"
#include "graph/ops/matmul.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"
#include "support/op_cases/table.h"
#include "support/sketch.h"

namespace boxkiln::cuda {
namespace {

using testing::Sketch;
using Names = std::vector<std::string>;

Plan plan_of(const Sketch& sketch, Precision precision = Precision::fp16, const Target& target = {}) {
  return make_plan(sketch.optimized(), target, precision);
}

Names describe(const Plan& plan, std::string StepInfo::*field) {
  Names names;
  for (const Step& step : plan.steps) names.push_back(step.info.*field);
  return names;
}

DataType written_by(const Plan& plan, int step) {
  return plan.buffers[std::ranges::find(plan.steps[step].arguments, true, &Argument::written)->buffer]
      .element;
}

TEST(CudaPlanning, ConcatAndSliceOfWholePacksCopyNothing) {
  Sketch sketch;
  const ValueId stem = sketch.conv(sketch.input({1, 8, 6, 6}), 32);
  const ValueId branch = sketch.conv(sketch.slice(stem, 1, 16, 32), 8, 1);
  sketch.output(sketch.conv(sketch.concat({branch, stem}, 1), 4));
  EXPECT_EQ(describe(plan_of(sketch), &StepInfo::op), (Names{"Copy", "Conv", "Conv", "Conv", "Copy"}));
}

TEST(CudaPlanning, HalvesThatAreJoinedAgainCopyNothing) {
  Sketch sketch;
  const ValueId stem = sketch.conv(sketch.input({1, 8, 6, 6}), 32);
  const ValueId second = sketch.slice(stem, 1, 16, 32);
  sketch.output(
      sketch.conv(sketch.concat({sketch.slice(stem, 1, 0, 16), second, sketch.conv(second, 8)}, 1), 4));
  EXPECT_EQ(describe(plan_of(sketch), &StepInfo::op), (Names{"Copy", "Conv", "Conv", "Conv", "Copy"}));
}

TEST(CudaPlanning, SiblingsAreOneStepThatStillWritesIntoAConcatenation) {
  Sketch sketch;
  const ValueId input = sketch.input({1, 8, 6, 6});
  const ValueId main = sketch.conv(input, 16);
  const ValueId bypass = sketch.conv(input, 24);
  sketch.output(sketch.conv(sketch.concat({sketch.conv(main, 16), bypass}, 1), 4));
  const Plan plan = plan_of(sketch);
  EXPECT_EQ(describe(plan, &StepInfo::op), (Names{"Copy", "Conv", "Conv", "Conv", "Copy"}));
  EXPECT_EQ(plan.steps[1].info.name, "n1 & n0");
}

TEST(CudaPlanning, APyramidOfPoolsIsOneStep) {
  Sketch sketch;
  std::vector<ValueId> parts{sketch.conv(sketch.input({1, 8, 9, 9}), 16)};
  for (int level = 0; level < 3; ++level)
    parts.push_back(testing::pool(sketch, parts.back(), Pool::Mode::max, testing::square_window(5)));
  sketch.output(sketch.conv(sketch.concat(parts, 1), 4));
  EXPECT_EQ(describe(plan_of(sketch), &StepInfo::op), (Names{"Copy", "Conv", "Pool", "Conv", "Copy"}));
}

TEST(CudaPlanning, OnlyTensorsThatNothingElseReadsAreFusedAway) {
  const auto parts_of_fusions = [](bool shares_expansion) {
    Sketch sketch;
    const ValueId wide = sketch.conv(sketch.input({1, 8, 9, 9}), 32);
    ValueId result = sketch.conv(testing::depthwise(sketch, wide, 3), 32);
    if (shares_expansion) result = sketch.apply(Function::add, {result, wide});
    sketch.output(sketch.conv(result, 4));
    std::vector<std::vector<int>> parts;
    for (const Fusion& fusion : plan_of(sketch).fusions) parts.push_back(fusion.parts);
    return parts;
  };
  EXPECT_EQ(parts_of_fusions(false), (std::vector<std::vector<int>>{{2, 3}, {1, 2, 3}}));
  EXPECT_EQ(parts_of_fusions(true), (std::vector<std::vector<int>>{{2, 3}}));
}

TEST(CudaPlanning, OfOverlappingFusionsTheOneThatGainsMostIsApplied) {
  Sketch sketch;
  ValueId value = sketch.conv(sketch.input({1, 8, 9, 9}), 16);
  for (int repeat = 0; repeat < 2; ++repeat) value = sketch.conv(testing::depthwise(sketch, value, 3), 16);
  sketch.output(value);
  const auto fused = [&](const std::vector<double>& gains) {
    Plan plan = plan_of(sketch);
    apply_fusions(plan, gains);
    return describe(plan, &StepInfo::op);
  };
  EXPECT_EQ(fused({1, 3, 1, 2}), (Names{"Copy", "Conv, Conv, Conv", "Conv, Conv", "Copy"}));
  EXPECT_EQ(fused({1, 2, 1, 3}), (Names{"Copy", "Conv", "Conv", "Conv, Conv, Conv", "Copy"}));
  EXPECT_EQ(fused({0, -1, 0, 0}).size(), 7);
}

TEST(CudaPlanning, TensorsReuseTheMemoryOfLargeInputsAndOutputs) {
  Sketch sketch;
  sketch.output(sketch.conv(sketch.conv(sketch.input({1, 8, 64, 64}), 8), 8));
  const Plan plan = plan_of(sketch, Precision::fp32);
  const Schedule schedule = make_schedule(plan, std::vector<std::size_t>(plan.steps.size()));
  EXPECT_EQ(schedule.bytes_of(Space::input), 0);
  EXPECT_EQ(schedule.bytes_of(Space::arena), 2 * sketch.inputs[0].bytes().size());
}

TEST(CudaPlanning, AChannelShuffleIsOneStep) {
  Sketch sketch;
  const ValueId input = sketch.input({1, 8, 6, 6});
  const ValueId joined = sketch.concat({sketch.conv(input, 58), sketch.conv(input, 58)}, 1);
  const ValueId swapped = sketch.transpose(sketch.reshape(joined, {1, 2, 58, 6, 6}), {0, 2, 1, 3, 4});
  sketch.output(sketch.conv(sketch.slice(sketch.reshape(swapped, {1, 116, 6, 6}), 1, 58, 116), 8));
  EXPECT_EQ(describe(plan_of(sketch), &StepInfo::op),
            (Names{"Copy", "Conv", "Concat+Reshape+Transpose+Slice", "Conv", "Copy"}));
}

TEST(CudaPlanning, FeaturesAreHalfButHeadsAreNot) {
  Sketch sketch;
  sketch.output(sketch.conv(sketch.conv(sketch.input({1, 8, 6, 6}), 16), 4));
  const Plan half = plan_of(sketch);
  EXPECT_EQ(written_by(half, 1), DataType::float16);
  EXPECT_EQ(written_by(half, 2), DataType::float32);
  EXPECT_EQ(written_by(plan_of(sketch, Precision::tf32), 1), DataType::float32);
}

TEST(CudaPlanning, StatisticsBetweenConvolutionsKeepFp32) {
  Sketch sketch;
  const ValueId features = sketch.conv(sketch.input({1, 8, 6, 6}), 16);
  const ValueId energy =
      sketch.add(Reduce{}, {sketch.apply(Function::mul, {features, features}), sketch.list({1})});
  sketch.output(sketch.conv(sketch.apply(Function::div, {features, energy}), 8));
  const Plan plan = plan_of(sketch);
  ASSERT_EQ(plan.steps[2].info.op, "Elementwise+Reduce");
  EXPECT_EQ(written_by(plan, 2), DataType::float32);
}

TEST(CudaPlanning, DecodingADistributionIsOneStepInFp32) {
  Sketch sketch;
  sketch.output(
      sketch.add(MatMul{}, {sketch.add(Softmax{}, {sketch.input({100, 16})}), sketch.weights({16, 1})}));
  EXPECT_EQ(describe(plan_of(sketch), &StepInfo::precision), Names{"fp32"});
}

TEST(CudaPlanning, Fp32NeverUsesTensorCores) {
  Sketch sketch;
  sketch.output(sketch.conv(sketch.input({1, 64, 56, 56}), 64, 3));
  const Plan plan = plan_of(sketch, Precision::fp32);
  for (const Kernel& kernel : plan.steps[1].kernels)
    EXPECT_TRUE(kernel.name.starts_with("fma")) << kernel.name;
  EXPECT_EQ(plan.steps[1].convolution.value_or(Layer{Precision::fp16}).math, Precision::fp32);
}

TEST(CudaPlanning, KernelsFitTheTarget) {
  Sketch sketch;
  sketch.output(sketch.conv(sketch.input({1, 512, 9, 9}), 512, 3));
  const Target ada{89, 58, 99 * 1024};
  const Plan plan = plan_of(sketch, Precision::fp16, ada);
  for (const Kernel& kernel : plan.steps[1].kernels) {
    EXPECT_LE(kernel.shared_bytes, ada.shared_bytes);
    EXPECT_TRUE(kernel.name.starts_with("mma") && kernel.name.find("split") == std::string::npos)
        << kernel.name;
  }
}

TEST(CudaPlanning, BranchesWaitOnlyForWhatTheyRead) {
  Sketch sketch;
  const ValueId input = sketch.input({1, 8, 6, 6});
  sketch.output(sketch.conv(sketch.concat({sketch.conv(input, 8), sketch.conv(input, 8)}, 1), 8));
  const Plan plan = plan_of(sketch);
  const Schedule schedule = make_schedule(plan, std::vector<std::size_t>(plan.steps.size()));
  EXPECT_EQ(schedule.waits_for, (std::vector<std::vector<int>>{{}, {0}, {0}, {2, 1}, {3}}));
  EXPECT_TRUE(schedule.has_branches());
}

TEST(CudaPlanning, LargeBranchesCanTakeTurnsWhileSmallOnesDoNot) {
  Sketch sketch;
  const ValueId input = sketch.input({1, 8, 256, 256});
  sketch.output(sketch.conv(sketch.concat({sketch.conv(input, 8), sketch.conv(input, 8)}, 1), 8));
  for (int head = 0; head < 2; ++head) sketch.output(sketch.conv(sketch.conv(input, 64, 2 * head + 1), 8));
  const Plan plan = plan_of(sketch);
  const auto schedule = [&](Order order) {
    return make_schedule(plan, std::vector<std::size_t>(plan.steps.size()), SIZE_MAX, order);
  };
  EXPECT_TRUE(schedule(Order::small_branches).has_branches());
  EXPECT_FALSE(schedule(Order::chain).has_branches());
  EXPECT_NE(schedule(Order::small_branches).waits_for, schedule(Order::branches).waits_for);
}

TEST(CudaPlanning, AChainReusesTwoBuffers) {
  Sketch sketch;
  ValueId value = sketch.input({1, 32, 16, 16});
  for (int layer = 0; layer < 8; ++layer) value = sketch.apply(Function::relu, {sketch.conv(value, 32)});
  sketch.output(value);
  const Plan plan = plan_of(sketch, Precision::fp32);
  const Schedule schedule = make_schedule(plan, std::vector<std::size_t>(plan.steps.size()));
  EXPECT_EQ(schedule.bytes_of(Space::arena), sizeof(float) * 2 * 32 * 16 * 16);
  EXPECT_FALSE(schedule.has_branches());
}

}  // namespace
}  // namespace boxkiln::cuda
