#include <gtest/gtest.h>

#include <random>

#include "base/convert.h"
#include "build/int8/agreement.h"
#include "build/int8/fit_steps.h"
#include "build/int8/measured_scales.h"
#include "graph/interpreter.h"
#include "graph/ops/layer.h"
#include "graph/ops/pool.h"
#include "graph/ops/quantize.h"
#include "passes/quantize_layers.h"
#include "support/errors.h"
#include "support/sketch.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

using namespace int8;

/// Magnitudes with a long tail, and `extra` once in each half.
Channel channel_of(float scale, std::size_t count, float extra = 0) {
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  Channel channel;
  for (Spread& half : channel.halves) {
    std::vector<float> values(count, extra);
    for (float& value : std::span(values).subspan(1))
      value = scale * std::exponential_distribution<float>()(random);
    half.add(values);
  }
  return channel;
}

FittedSteps fit(const std::vector<Channel>& channels, bool is_padded = false) {
  StepProblem problem{.weight_noise = [](std::span<const float>) { return 0.0; }, .is_padded = is_padded};
  for (const Channel& channel : channels) problem.ties.push_back({{&channel, 1 / channel.variance()}});
  return fit_steps(problem).value();
}

TEST(Int8Steps, ClipAnOutlierWhenThatCostsLessThanRoundingAllTheRest) {
  const float covering = 30.0F / UINT8_MAX;
  EXPECT_LT(fit({channel_of(1, 1'000'000, 30)}).steps[0], 0.7F * covering);
  EXPECT_GE(fit({channel_of(1, 1000, 30)}).steps[0], 0.99F * covering);
}

TEST(Int8Steps, FollowEachChannelsRange) {
  const FittedSteps fitted = fit({channel_of(1, 10'000), channel_of(100, 10'000)});
  EXPECT_EQ(fitted.levels, (Levels{DataType::uint8, 0}));
  EXPECT_NEAR(fitted.steps[1] / fitted.steps[0], 100, 1);
}

TEST(Int8Steps, HaveAZeroPointUnlessALayerPads) {
  EXPECT_EQ(fit({channel_of(1, 10'000, -0.3F)}).levels.element, DataType::uint8);
  EXPECT_GT(fit({channel_of(1, 10'000, -0.3F)}).levels.zero, 0);
  EXPECT_EQ(fit({channel_of(1, 10'000, -0.3F)}, true).levels, Levels());
  EXPECT_ERROR(channel_of(1, 10, NAN), "NaN");
}

/// Quantises every layer but the first, with scales from the sketch's own input.
Graph calibrated(const Sketch& sketch) {
  const Engine engine = make_engine(sketch.graph);
  Network network(engine.state(), shapes_of(sketch.inputs));
  Survey survey(network, 1);
  Graph tapped = network.graph;
  tapped.outputs.clear();
  for (const Gauge::Tap& tap : survey.taps())
    tapped.add_output(tap.node, std::ranges::find(tapped.nodes, tap.node, &Node::name)->inputs[tap.input]);
  for (int half = 0; half < 2; ++half) survey.add(interpret(tapped, sketch.inputs));
  quantize_layers(network.graph, table_of(worth_quantizing(measured_scales(network, survey))), {});
  return network.graph;
}

double relative_error(const Sketch& sketch, const Graph& graph) {
  const std::vector<float> wanted = to_floats(interpret(sketch.graph, sketch.inputs)[0]);
  const std::vector<float> found = to_floats(interpret(graph, sketch.inputs)[0]);
  double error = 0;
  double power = 0;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    error += std::pow(found[i] - wanted[i], 2);
    power += std::pow(wanted[i], 2);
  }
  return std::sqrt(error / power);
}

TEST(Int8Layers, TensorsStayLevelsThroughResidualsPoolsAndShuffles) {
  Sketch s;
  const auto relu = [&](ValueId value) { return s.apply(Function::relu, {value}); };
  Pool pool;
  pool.window = {.kernel = {2, 2}, .strides = {2, 2}};
  const ValueId pooled = s.add(pool, {relu(s.conv(s.input({1, 3, 12, 12}), 32))});
  const ValueId block = relu(s.apply(Function::add, {s.conv(relu(s.conv(pooled, 16)), 32), pooled}));
  const ValueId joined = s.concat({s.slice(block, 1, 0, 16), relu(s.conv(s.slice(block, 1, 16, 32), 16))}, 1);
  const ValueId shuffled =
      s.reshape(s.transpose(s.reshape(joined, {1, 2, 16, 6, 6}), {0, 2, 1, 3, 4}), {1, 32, 6, 6});
  s.output(s.apply(Function::add, {s.conv(shuffled, 16), s.conv(s.slice(shuffled, 1, 0, 16), 16)}));

  const Graph graph = calibrated(s);
  const auto is_8_bit_layer = [](const Node& node) { return node.as<Conv>() && multiplies_levels(node); };
  EXPECT_EQ(std::ranges::count_if(graph.nodes, is_8_bit_layer), 5);
  for (const Node& node : graph.nodes) {
    EXPECT_FALSE(node.as<Quantize>() || node.as<Dequantize>()) << node.name;
    EXPECT_NE(is_eight_bit(graph.type(node.outputs[0]).element), graph.is_output(node.outputs[0]))
        << node.name;
  }
  EXPECT_LT(relative_error(s, graph), 0.03);
}

TEST(Int8Layers, ChannelsOfVeryDifferentRangesAreEqualised) {
  Sketch s;
  std::vector<float> gains;
  for (int channel = 0; channel < 16; ++channel) gains.push_back(std::pow(1.6F, static_cast<float>(channel)));
  Tensor weights = wavy_tensor({8, 16, 1, 1}, 1).clone();
  for (std::size_t i = 0; float& weight : weights.values<float>()) weight /= gains[i++ % 16];
  const ValueId uneven =
      s.apply(Function::mul, {s.input({1, 16, 8, 8}), s.constant(make_tensor({16, 1, 1}, gains))});
  s.output(s.add(Conv(), {uneven, s.constant(weights)}));
  EXPECT_LT(relative_error(s, calibrated(s)), 0.02);
}

TEST(Int8Layers, TheBiasMakesUpForRoundedWeights) {
  Sketch s;
  // The small weights round to 0, and the input is exact in levels.
  const Tensor weights = make_tensor<float>({1, 3, 1, 1}, {127, 0.4F, 0.3F});
  s.output(s.add(Conv(), {s.input(make_tensor<float>({1, 3, 1, 1}, {0, 100, 100})), s.constant(weights)}));
  const auto result = [&](const std::vector<float>& means) {
    Graph graph = s.optimized();
    quantize_layers(graph, {{{graph.nodes[0].name, {{.steps = {1}}, means}}}}, {});
    return to_floats(interpret(graph, s.inputs)[0])[0];
  };
  EXPECT_EQ(result({}), 0);
  EXPECT_NEAR(result({0, 100, 100}), 70, 1e-3);
}

TEST(Int8Agreement, CountsMovedLostAndInventedBoxes) {
  const Detection box{0, "", 0.8F, {0, 0, 10, 10}};
  const auto agreement = [&](const std::vector<Detection>& found) {
    Agreement sum(Recipe::load("yolox"));
    sum.add(std::vector{box}, found);
    return sum.value();
  };
  EXPECT_DOUBLE_EQ(agreement({box}), 1);
  EXPECT_DOUBLE_EQ(agreement({box, {0, "", 0.7F, {5, 5, 5, 5}}}), 1);
  EXPECT_NEAR(agreement({{0, "", 0.7F, {0, 0, 10, 8}}}), 0.8 * 0.9, 1e-6);
  EXPECT_NEAR(agreement({box, {0, "", 0.4F, {20, 20, 30, 30}}}), 1.3 / 1.55, 1e-6);
  EXPECT_EQ(agreement({{1, "", 0.8F, box.box}}), 0);
  EXPECT_EQ(agreement({}), 0);
}

}  // namespace
}  // namespace boxkiln::testing
