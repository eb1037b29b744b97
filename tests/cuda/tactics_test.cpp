#include <gtest/gtest.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "backend/cuda/libraries/libraries.h"
#include "backend/cuda/plan/fusions.h"
#include "backend/cuda/runtime/program.h"
#include "backend/memory_store.h"
#include "base/convert.h"
#include "cuda/guarded_plan.h"
#include "cuda/level_cases.h"
#include "graph/interpreter.h"
#include "support/devices.h"

namespace boxkiln::cuda {
namespace {

using testing::fusion_cases;
using testing::layer_cases;
using testing::level_cases;
using testing::Sketch;

/// FP16 and TF32 keep 11 bits of each factor, and every layer rounds.
constexpr float kHalfTolerance = 3e-3F;

/// Says that every contest was won by one tactic. Steps that do not have it take their first.
class RiggedStore final : public PlanStore {
 public:
  std::optional<std::string> find(const std::string& key) override {
    return key.starts_with("tactic/") ? choice : kept_.find(key);
  }
  void put(const std::string& key, std::string contents) override { kept_.put(key, std::move(contents)); }

  std::string choice;

 private:
  MemoryStore kept_;
};

/// The largest error as a share of the largest value; NaN if there is one.
float relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  float magnitude = 0;
  float error = 0;
  for (std::size_t at = 0; at < expected.size(); ++at) {
    if (std::isnan(actual[at])) return actual[at];
    magnitude = std::max(magnitude, std::abs(expected[at]));
    error = std::max(error, std::abs(actual[at] - expected[at]));
  }
  return error / magnitude;
}

std::size_t find_layer(const Plan& plan) {
  return std::ranges::find(plan.steps, "layer", [](const Step& step) { return step.info.name; }) -
         plan.steps.begin();
}

/// A sample from all through the ranking, on this GPU and on one so small that every block has many tiles.
template <class List>
void add_unlikely_kernels(std::vector<Kernel>& kernels, Target target, const List& list) {
  constexpr std::size_t kSample = 6;
  for (const int multiprocessors : {target.multiprocessors, 2}) {
    target.multiprocessors = multiprocessors;
    const std::vector<Kernel> all = list(target, INT_MAX);
    for (std::size_t index = 0; index < all.size(); index += ceil_div(all.size(), kSample))
      kernels.push_back(all[all.size() - 1 - index]);
  }
}

void expect_right(const Sketch& sketch, const Plan& plan, const std::vector<Kernel>& kernels,
                  float tolerance) {
  const Device& device = Device::open(0);
  const DeviceScope scope(device);
  const std::size_t index = find_layer(plan);
  const Step& step = plan.steps.at(index);
  const std::vector<float> expected = to_floats(interpret(sketch.graph, sketch.inputs)[0]);
  const testing::GuardedPlan guarded(device, plan, sketch.inputs);
  const auto check = [&](const Tactic& tactic) {
    SCOPED_TRACE(tactic.name());
    const std::vector<float> first = guarded.run(index, tactic);
    EXPECT_LE(relative_error(first, expected), tolerance);
    EXPECT_TRUE(guarded.run(index, tactic) == first) << "other bits the second time";
  };
  for (const Kernel& kernel : kernels) check(*kernel_tactic(device, kernel));
  for (const TacticMaker& make : library_tactics(device, step, CompileOptions{}.workspace_bytes).makers) {
    const TacticPointer made = make();
    if (!made) continue;
    const TacticPointer restored = restore_library_tactic(device, step, made->name(), made->save());
    ASSERT_TRUE(restored) << made->name();
    check(*restored);
  }
}

std::vector<Kernel> kernels_to_try(const Plan& plan) {
  const Step& step = plan.steps.at(find_layer(plan));
  std::vector<Kernel> kernels = step.kernels;
  if (const std::optional<Layer>& layer = step.layer; layer && !layer->depthwise) {
    add_unlikely_kernels(kernels, Device::open(0).target, [&](const Target& target, int wanted) {
      return pipelined_kernels(*layer, target, wanted);
    });
  }
  return kernels;
}

class EveryTactic : public ::testing::TestWithParam<std::tuple<int, Precision>> {};

TEST_P(EveryTactic, MatchesTheReferenceBetweenGuards) {
  REQUIRE_DEVICE("cuda");
  const auto [index, precision] = GetParam();
  Sketch sketch;
  layer_cases()[index].write(sketch);
  const Plan plan = make_plan(sketch.optimized(), Device::open(0).target, precision);
  expect_right(sketch, plan, kernels_to_try(plan), precision == Precision::fp32 ? 1e-5F : kHalfTolerance);
}

INSTANTIATE_TEST_SUITE_P(cuda, EveryTactic,
                         ::testing::Combine(::testing::Range<int>(0, layer_cases().size()),
                                            ::testing::Values(Precision::fp32, Precision::tf32,
                                                              Precision::fp16)),
                         [](const auto& info) {
                           return layer_cases()[std::get<0>(info.param)].name + "_" +
                                  std::string(name_of(std::get<1>(info.param)));
                         });

class EveryLevelTactic : public ::testing::TestWithParam<int> {};

TEST_P(EveryLevelTactic, MatchesTheReferenceBetweenGuards) {
  REQUIRE_DEVICE("cuda");
  const testing::LevelCase& level_case = level_cases()[GetParam()];
  Sketch sketch;
  level_case.write(sketch);
  const Plan plan = make_plan(sketch.graph, Device::open(0).target, Precision::fp16);
  std::vector<Kernel> kernels = kernels_to_try(plan);
  // What a GPU without wgmma would run.
  const Plan older = make_plan(sketch.graph, Target{.architecture = 80}, Precision::fp16);
  kernels.push_back(older.steps.at(find_layer(older)).kernels[0]);
  expect_right(sketch, plan, kernels, level_case.tolerance);
}

INSTANTIATE_TEST_SUITE_P(cuda, EveryLevelTactic, ::testing::Range<int>(0, level_cases().size()),
                         [](const auto& info) { return level_cases()[info.param].name; });

class EveryFusion : public ::testing::TestWithParam<int> {};

TEST_P(EveryFusion, MatchesTheReferenceBetweenGuards) {
  REQUIRE_DEVICE("cuda");
  Sketch sketch;
  fusion_cases()[GetParam()].write(sketch);
  Plan plan = make_plan(sketch.optimized(), Device::open(0).target, Precision::fp16);
  ASSERT_FALSE(plan.fusions.empty());
  // The last is the longest.
  std::vector<Kernel> kernels = plan.fusions.back().step.kernels;
  const FusedLayers layers = layers_of(plan, plan.fusions.back().parts);
  add_unlikely_kernels(kernels, Device::open(0).target, [&](const Target& target, int wanted) {
    return fused_kernels(layers, target, wanted);
  });
  std::vector<double> gains(plan.fusions.size());
  gains.back() = 1;
  apply_fusions(plan, gains);
  expect_right(sketch, plan, kernels, kHalfTolerance);
}

INSTANTIATE_TEST_SUITE_P(cuda, EveryFusion, ::testing::Range<int>(0, fusion_cases().size()),
                         [](const auto& info) { return fusion_cases()[info.param].name; });

TEST(cuda, AStoredPlanMakesTheSameChoicesWithoutTiming) {
  REQUIRE_DEVICE("cuda");
  const Device& device = Device::open(0);
  Sketch sketch;
  fusion_cases()[0].write(sketch);
  const Plan plan = make_plan(sketch.optimized(), device.target, Precision::fp16);
  MemoryStore store;
  const auto choices = [&](bool tune) {
    const auto program = std::make_shared<CudaProgram>(
        device, plan, CompileOptions{.precision = Precision::fp16, .tune = tune}, store);
    std::string tactics;
    for (const StepInfo& step : program->steps()) tactics += step.tactic + ";";
    return std::pair{tactics, to_floats(program->make_runner()->run(sketch.inputs)[0])};
  };
  const auto tuned = choices(true);
  EXPECT_TRUE(choices(false) == tuned);
}

TEST(cuda, RunsAreRightBeforeAndAfterTimingThoughTheyOverwriteTheirInput) {
  REQUIRE_DEVICE("cuda");
  const Device& device = Device::open(0);
  Sketch sketch;
  sketch.output(sketch.conv(sketch.conv(sketch.input({1, 8, 64, 64}), 8), 8));
  MemoryStore store;
  const auto program =
      std::make_shared<CudaProgram>(device, make_plan(sketch.optimized(), device.target, Precision::fp32),
                                    CompileOptions{.tune = false}, store);
  const auto runner = program->make_runner();
  for (int round = 0; round < 2; ++round) {
    sketch.expect_results(runner->run(sketch.inputs));
    sketch.expect_results(runner->run(sketch.inputs));
    EXPECT_EQ(runner->time(2).size(), 2);
  }
}

TEST(cuda, AMapOfMillionsOfElementsWritesEachOne) {
  REQUIRE_DEVICE("cuda");
  const Device& device = Device::open(0);
  Sketch sketch;
  const ValueId input = sketch.input({3, 85, 16673});
  sketch.output(sketch.transpose(input, {0, 2, 1}));
  sketch.output(sketch.apply(Function::neg, {input}));
  MemoryStore store;
  const auto program = std::make_shared<CudaProgram>(
      device, make_plan(sketch.optimized(), device.target, Precision::fp32), CompileOptions{}, store);
  sketch.expect_results(program->make_runner()->run(sketch.inputs));
}

TEST(cuda, TuningLeavesTheCallersContextAlone) {
  REQUIRE_DEVICE("cuda");
  const Device& device = Device::open(0);
  Sketch sketch;
  layer_cases()[1].write(sketch);
  MemoryStore store;
  const Plan plan = make_plan(sketch.optimized(), device.target, Precision::fp16);
  std::make_shared<CudaProgram>(device, plan, CompileOptions{Precision::fp16}, store)
      ->make_runner()
      ->run(sketch.inputs);
  CUcontext current = device.context;
  ASSERT_EQ(driver().library.function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent")(&current), CUDA_SUCCESS);
  EXPECT_EQ(current, nullptr);
}

TEST(cuda, AChoiceOfAnotherLibraryVersionIsMadeAgain) {
  REQUIRE_DEVICE("cuda");
  const Device& device = Device::open(0);
  Sketch sketch;
  layer_cases()[1].write(sketch);
  RiggedStore store;
  store.choice = "cudnn engine 9999\n80000 9999\n";
  const auto program = std::make_shared<CudaProgram>(
      device, make_plan(sketch.optimized(), device.target, Precision::fp32), CompileOptions{}, store);
  sketch.expect_results(program->make_runner()->run(sketch.inputs));
}

}  // namespace
}  // namespace boxkiln::cuda
