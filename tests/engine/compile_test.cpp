#include "engine/compile.h"

#include "backend/memory_store.h"
#include "base/convert.h"
#include "engine/fake_backend.h"
#include "graph/ops/detection.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/movement.h"
#include "graph/ops/selection.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

class Compile : public ::testing::Test {
 protected:
  ValueId exp_of(ValueId value) { return graph.add("exp", Pointwise(Function::exp), {value}); }
  ValueId flip(ValueId value) { return graph.add("flip", Transpose(), {value}); }

  /// Checks the results, and gives each step's tactic.
  std::string compile_and_run() {
    program = compile_optimized(graph, backend, {}, store);
    const std::vector inputs{wavy_tensor({3, 3}, 0)};
    const std::unique_ptr<Runner> runner = program->make_runner();
    EXPECT_TRUE(all_near(runner->run(inputs), interpret(graph, inputs), 0));
    EXPECT_EQ(runner->time(3).size(), 3);
    EXPECT_EQ(runner->profile(2).size(), program->steps().size());
    std::vector<std::string> tactics;
    for (const StepInfo& step : program->steps()) tactics.push_back(step.tactic);
    return join(tactics, " ");
  }

  Graph graph;
  ValueId x = graph.add_input("x", DataType::float32, {3, 3});
  FakeBackend backend;
  MemoryStore store;
  std::shared_ptr<const Program> program;
};

TEST_F(Compile, GivesTheDevicesOwnProgramForOneSegment) {
  graph.add_output("y", flip(exp_of(x)));
  EXPECT_EQ(compile_and_run(), "fake fake");
  EXPECT_EQ(program, backend.last_program);
}

TEST_F(Compile, RunsDeclinedNodesOnTheHost) {
  backend.declined = {"Transpose"};
  const ValueId first = exp_of(x);
  graph.add_output("y", graph.add("sum", Pointwise(Function::add), {flip(first), first}));
  EXPECT_EQ(compile_and_run(), "fake host fake");
}

TEST_F(Compile, GathersInterleavedBranchesIntoTheFewestSegments) {
  backend.declined = {"Transpose"};
  graph.add_output("alone", exp_of(x));
  for (int branch = 0; branch < 3; ++branch) graph.add_output("y", exp_of(flip(x)));
  EXPECT_EQ(compile_and_run(), "host host host fake fake fake fake");
  EXPECT_EQ(backend.tuned.size(), 1);
}

TEST_F(Compile, RunsWhatDependsOnDataOnTheHost) {
  const ValueId kept = graph.add("relu", Pointwise(Function::relu), {x});
  graph.add_output("y", flip(graph.add("where", NonZero(), {kept})));
  EXPECT_EQ(compile_and_run(), "fake host host");
}

TEST_F(Compile, GivesOutputsThatAreInputsConstantsOrListedTwice) {
  const ValueId y = exp_of(x);
  for (const ValueId value : {y, x, graph.add_constant("c", wavy_tensor({2}, 1)), y})
    graph.add_output("out", value);
  EXPECT_EQ(compile_and_run(), "fake");
}

TEST_F(Compile, TakesAGraphWithNoNodes) {
  graph.add_output("y", x);
  EXPECT_EQ(compile_and_run(), "");
  EXPECT_TRUE(backend.tuned.empty());
}

TEST_F(Compile, StagesPicturesWhereverPreprocessRuns) {
  Preprocess preprocess;
  preprocess.height = preprocess.width = 2;
  const ValueId frames = graph.add_input("frames", DataType::int64, {1, kFrameFields});
  graph.add_output("y", flip(graph.add("pixels", preprocess, {frames})));
  const std::array<std::uint8_t, 3> pixel{};
  const auto address_with = [&](std::string_view declined) {
    backend.declined = {declined};
    Frame frame{reinterpret_cast<std::int64_t>(pixel.data())};
    compile_optimized(graph, backend, {}, store)->make_runner()->stage({&frame, 1});
    return frame.address;
  };
  EXPECT_EQ(address_with("Preprocess"), reinterpret_cast<std::int64_t>(pixel.data()));
  EXPECT_NE(address_with("Transpose"), reinterpret_cast<std::int64_t>(pixel.data()));
}

}  // namespace
}  // namespace boxkiln::testing
