#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "backend/cuda/runtime/compiler.h"
#include "backend/cuda/runtime/compiler_process.h"
#include "backend/cuda/runtime/trials.h"
#include "base/text.h"
#include "boxkiln/error.h"
#include "cuda/level_cases.h"
#include "graph/node_writer.h"
#include "graph/ops/detection.h"
#include "support/op_cases.h"

// NVRTC needs no GPU, so any machine can check that the generated kernels compile.
namespace boxkiln::cuda {
namespace {

const Target kHopper;
const Target kAmpere{80, 108, 163 * 1024};

void expect_compiles(const Kernel& kernel, const Target& target) {
  try {
    EXPECT_TRUE(compile_kernel(kernel.source, target).starts_with("\177ELF")) << kernel.name;
  } catch (const Error& error) {
    ADD_FAILURE() << error.what() << kernel.source;
  }
}

/// What a kernel's name says of its code: its letters, and whether the sum is split.
std::string kind_of(const Kernel& kernel) {
  std::string kind = kernel.name;
  std::erase_if(kind, [](char each) { return std::isdigit(each) != 0; });
  return kind;
}

TEST(CudaCompiling, EveryKindOfLayerKernel) {
  std::set<std::string> seen;
  std::vector<testing::LayerCase> cases = testing::layer_cases();
  cases.insert(cases.end(), testing::fusion_cases().begin(), testing::fusion_cases().end());
  for (const testing::LayerCase& layer : cases) {
    testing::Sketch sketch;
    layer.write(sketch);
    for (const auto& [target, precision] : {std::pair{kHopper, Precision::fp16},
                                            {kAmpere, Precision::fp16},
                                            {kAmpere, Precision::tf32},
                                            {kHopper, Precision::fp32}}) {
      Plan plan = make_plan(sketch.optimized(), target, precision);
      for (const Fusion& fusion : plan.fusions) plan.steps.push_back(fusion.step);
      for (const Step& step : plan.steps) {
        for (const Kernel& kernel : step.kernels) {
          const std::string key =
              text("{} {} {} sm_{}", kind_of(kernel), step.info.op, step.info.precision, target.architecture);
          if (seen.insert(key).second) expect_compiles(kernel, target);
        }
      }
    }
  }
  for (const char* key : {"wgmma x Conv fp16 sm_90", "tma xxt k xx Conv+relu fp16 sm_90",
                          "fused x/ k Conv+clip, Conv+clip, Conv fp16 sm_80"})
    EXPECT_TRUE(seen.contains(key)) << key;
}

TEST(CudaCompiling, EveryKindOfKernelForLevels) {
  std::set<std::string> seen;
  for (const testing::LevelCase& layer : testing::level_cases()) {
    testing::Sketch sketch;
    layer.write(sketch);
    for (const Target& target : {kHopper, kAmpere}) {
      for (const Step& step : make_plan(sketch.graph, target, Precision::fp16).steps) {
        for (const Kernel& kernel : step.kernels) {
          const std::string key =
              text("{} {} {} sm_{}", kind_of(kernel), step.info.op, step.info.precision, target.architecture);
          if (seen.insert(key).second) expect_compiles(kernel, target);
        }
      }
    }
  }
  for (const char* key : {"wgmma x Conv+relu+quantize int8 sm_90", "mma x Conv+relu+quantize int8 sm_80",
                          "tma xxt k xx Conv+residual+relu+quantize int8 sm_90"})
    EXPECT_TRUE(seen.contains(key)) << key;
}

TEST(CudaCompiling, EveryOperatorCase) {
  std::set<std::string> seen;
  for (const testing::OpCase& op_case : testing::op_cases()) {
    const Graph graph = op_case.sketch().optimized();
    const auto is_port = [&](const Port& port) { return Uses(graph).producer[port.value] < 0; };
    // Those need compile_graph to set something aside for the host first.
    if (op_case.may_use_host || std::ranges::any_of(graph.outputs, is_port) ||
        std::ranges::any_of(graph.nodes,
                            [](const Node& node) { return node.op->kind() == "ListKeptBoxes"; })) {
      continue;
    }
    SCOPED_TRACE(op_case.name);
    for (const Node& node : graph.nodes) ASSERT_TRUE(supports(graph, node)) << node.label();
    for (const Step& step : make_plan(graph, kHopper, Precision::fp16).steps) {
      const Kernel& kernel = step.kernels[0];
      const bool is_layer = step.info.multiply_adds > 0;
      if (seen.insert(is_layer ? step.info.op + kernel.name : kernel.source).second)
        expect_compiles(kernel, kHopper);
    }
  }
}

TEST(CudaCompiling, BothEndsOfADetector) {
  testing::Sketch sketch;
  Preprocess preprocess;
  preprocess.height = preprocess.width = 32;
  const ValueId pixels = sketch.add(preprocess, {sketch.input(Tensor(DataType::int64, {2, kFrameFields}))});
  const ValueId rows = sketch.reshape(sketch.conv(pixels, 6), {2, 1024, 6});
  const auto column = [&](int at) { return sketch.reshape(sketch.slice(rows, 2, at, at + 1), {2, 1024}); };
  const std::vector<ValueId> inputs{sketch.slice(rows, 2, 0, 4), column(4), column(5), sketch.input({3})};
  for (const ValueId output : sketch.graph.add_node("select", std::make_shared<SelectBoxes>(), inputs, 2))
    sketch.output(output);
  const Plan plan = make_plan(sketch.optimized(), kAmpere, Precision::fp16);
  for (const Step& step : plan.steps) expect_compiles(step.kernels[0], kAmpere);
  EXPECT_EQ(plan.buffers[plan.outputs[0].buffer].space, Space::mapped);
}

TEST(CudaCompiling, RankingThroughAPool) {
  testing::Sketch sketch;
  sketch.output(NodeWriter(sketch.graph).top_k(sketch.input({1, 100'000}), 5000).second);
  const Target small{86, 84, 99 * 1024};
  for (const Target& target : {kHopper, small}) {
    const Kernel kernel = make_plan(sketch.optimized(), target, Precision::fp32).steps.at(0).kernels[0];
    EXPECT_GT(kernel.shared_bytes, 0);
    EXPECT_LE(kernel.shared_bytes, target.shared_bytes - 48 * 1024);
    expect_compiles(kernel, target);
  }
}

TEST(CudaCompiling, AHelperProcessGivesTheSameCubinsAndErrors) {
  const std::string source = trial_kernel("compare").source;
  CompilerProcess helper;
  EXPECT_TRUE(helper.compile(source, kAmpere) == compile_kernel(source, kAmpere));
  EXPECT_TRUE(helper.is_running());
  EXPECT_THROW(helper.compile("not CUDA", kAmpere), Error);
  EXPECT_TRUE(helper.compile(source, kHopper) == compile_kernel(source, kHopper));
}

TEST(CudaCompiling, TheTuningKernels) {
  for (const char* function : {"fill_with_noise", "compare"})
    expect_compiles(trial_kernel(function), kAmpere);
}

}  // namespace
}  // namespace boxkiln::cuda
