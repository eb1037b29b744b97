#include <cmath>

#include "base/convert.h"
#include "cpu/drawn_cases.h"
#include "graph/interpreter.h"
#include "graph/ops/layer.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/pool.h"
#include "graph/ops/quantize.h"
#include "graph/ops/sampling.h"

// The graphs here are written as the passes leave them.
namespace boxkiln::testing {
namespace {

constexpr DataType kFloat = DataType::float32;
constexpr DataType kSigned = DataType::int8;
constexpr DataType kUnsigned = DataType::uint8;

/// What a test fixes of a layer. The rest is drawn.
struct LayerCase {
  ValueId data;
  Shape weights;
  int largest_weight = 128;
  /// All its numbers are multiples of powers of two, so that nothing is rounded but the output.
  bool is_exact = false;
};

class CpuLevels : public DrawnCases {
 protected:
  std::int64_t some_channels() { return one_of({1, 2, 3, 8, 17, 32, 58, 85}); }
  DataType some_sign() { return maybe() ? kSigned : kUnsigned; }
  DataType some_element() { return between(0, 2) == 0 ? kFloat : some_sign(); }
  Levels some_levels(DataType element) {
    const Levels levels{element};
    return {element, static_cast<int>(maybe() ? 0 : between(levels.lowest(), levels.highest()))};
  }

  Tensor drawn(const Shape& shape, DataType element, std::int64_t low, std::int64_t high, float unit = 1) {
    Tensor tensor(kFloat, shape);
    for (float& value : tensor.values<float>()) value = static_cast<float>(between(low, high)) * unit;
    return convert(tensor, element);
  }
  ValueId some_input(const Shape& shape, DataType element) {
    if (element == kFloat) return input(drawn(shape, kFloat, -128, 127, 1.0F / 128));
    return input(drawn(shape, element, Levels{element}.lowest(), Levels{element}.highest()));
  }
  ValueId steps(const Shape& shape, float unit) { return constant(drawn(shape, kFloat, 3, 9, unit)); }
  ValueId powers_of_two(const Shape& shape, float least) {
    return constant(drawn(shape, kFloat, 1, 2, least));
  }

  ValueId channels_last(const Shape& shape, DataType element) {
    return transpose(some_input({shape[0], shape[2], shape[3], shape[1]}, element), {0, 3, 1, 2});
  }
  /// Planar, channels-last, or some of the channels of a wider picture.
  ValueId some_layout(Shape shape, DataType element) {
    if (shape.size() != 4 || between(0, 2) == 0) return some_input(shape, element);
    if (maybe()) return channels_last(shape, element);
    ++shape[1];
    return slice(channels_last(shape, element), 1, 1, INT32_MAX);
  }
  ValueId picture(std::int64_t channels, std::int64_t least_side, DataType element) {
    return some_layout({between(1, 2), channels, least_side + between(0, 6), least_side + between(0, 12)},
                       element);
  }

  Activation some_function(bool is_exact) {
    if (maybe()) return {};
    return is_exact ? kActivations[one_of({0, 2})] : some_activation();
  }

  /// Adds the layer with some epilogue and some mix of element types, and checks it.
  template <class Op>
  void expect_layer(Op op, const LayerCase& layer, const std::string& tactic) {
    const DataType element = graph.type(layer.data).element;
    const std::int64_t filters = layer.weights[0];
    const std::int64_t terms = element_count(layer.weights) / filters;
    const float spread = std::sqrt(static_cast<float>(terms));
    std::vector<ValueId> operands(kLayerInputs, kNoValue);
    operands[kLayerData] = layer.data;
    if (element == kFloat) {
      operands[kLayerWeights] = weights(layer.weights, 2 / spread);
    } else {
      operands[kLayerWeights] = constant(
          drawn(layer.weights, kSigned, -layer.largest_weight, std::min(layer.largest_weight, INT8_MAX)));
      const float unit = 1 / (spread * 64 * static_cast<float>(layer.largest_weight));
      operands[kLayerScales] = layer.is_exact
                                   ? powers_of_two({filters}, std::exp2(std::floor(std::log2(unit))))
                                   : constant(drawn({filters}, kFloat, -2, 9, unit / 6));
      op.epilogue.levels.data_zero = some_levels(element).zero;
    }
    if (maybe()) operands[kLayerBias] = constant(drawn({filters}, kFloat, -16, 16, 1.0F / 16));
    const Shape shape = op.infer(graph.operands({.inputs = operands})).value()[0].shape;

    Epilogue& epilogue = op.epilogue;
    epilogue.first = some_function(layer.is_exact);
    if (layer.is_exact && maybe()) epilogue.first = {Function::round, -2, 1};
    if (maybe()) std::tie(epilogue.scale, epilogue.shift) = std::pair(maybe() ? 0.75F : -0.5F, 0.25F);
    epilogue.last = some_function(layer.is_exact);
    if (maybe()) {
      const DataType residual = some_element();
      operands[kLayerResidual] = some_layout(shape, residual);
      if (residual != kFloat) {
        epilogue.levels.residual_zero = some_levels(residual).zero;
        epilogue.levels.residual_step = layer.is_exact ? 1.0F / 64 : 0.013F;
      }
    }
    const ValueId addend = operands[kLayerResidual];
    const bool reads_levels =
        element != kFloat || (addend != kNoValue && graph.type(addend).element != kFloat);
    const DataType result = reads_levels ? some_element() : some_sign();
    if (result == kFloat) return expect_floats(add(op, operands), tactic);
    const ValueId unrounded = add(op, operands);
    const Node twin = graph.nodes.back();
    graph.nodes.pop_back();
    epilogue.levels.output = some_levels(result);
    const Shape step_shape{maybe() ? 1 : filters};
    operands[kLayerOutputSteps] =
        layer.is_exact ? powers_of_two(step_shape, 1.0F / 64) : steps(step_shape, 0.003F);
    const ValueId levels = add(op, operands);
    if (layer.is_exact) return expect_same(levels, tactic);

    const std::vector<float> actual = to_floats(run(levels, tactic));
    graph.nodes.back() = twin;
    graph.outputs.clear();
    output(unrounded);
    const std::int64_t inner = std::is_same_v<Op, Dense> ? 1 : element_count(shape) / shape[0] / filters;
    expect_nearest(actual, *epilogue.levels.output, to_floats(*graph.constant(operands[kLayerOutputSteps])),
                   inner);
  }

  /// Either neighbour is right where float arithmetic cannot tell which is nearer.
  void expect_nearest(const std::vector<float>& actual, const Levels& levels, const std::vector<float>& steps,
                      std::int64_t inner) const {
    const std::vector<float> reals = to_floats(interpret(graph, inputs)[0]);
    ASSERT_EQ(actual.size(), reals.size());
    for (std::size_t at = 0; at < reals.size(); ++at) {
      const float step = steps[at / inner % steps.size()];
      const float slack = 2e-5F * (1 + std::abs(reals[at]));
      ASSERT_GE(actual[at], levels.nearest((reals[at] - slack) / step)) << "element " << at;
      ASSERT_LE(actual[at], levels.nearest((reals[at] + slack) / step)) << "element " << at;
    }
  }

  void expect_floats(ValueId result, const std::string& tactic) { expect_results({run(result, tactic)}); }

  void expect_same(ValueId result, const std::string& tactic) {
    const Tensor actual = run(result, tactic);
    const Tensor expected = interpret(graph, inputs)[0];
    ASSERT_EQ(to_string(type_of(actual)), to_string(type_of(expected)));
    const std::vector<float> got = to_floats(actual);
    const std::vector<float> wanted = to_floats(expected);
    const auto [mine, theirs] = std::ranges::mismatch(got, wanted);
    ASSERT_TRUE(mine == got.end()) << "element " << mine - got.begin() << " is " << *mine << ", not "
                                   << *theirs;
  }

  /// The second of two runs. A step has this in its tactic, and none is a reference.
  Tensor run(ValueId result, const std::string& tactic) {
    output(result);
    MemoryStore store;
    const auto program = open_backend("cpu")->compile(graph, {.threads = 2, .tactics = tactics}, store);
    steps_run = program->steps();
    std::string all;
    for (const StepInfo& step : steps_run) {
      all += step.tactic + "; ";
      EXPECT_EQ(step.tactic.find(step.precision == "int8" ? "ref" : "reference"), std::string::npos) << all;
    }
    EXPECT_NE(all.find(tactic), std::string::npos) << all;
    const auto runner = program->make_runner();
    runner->run(inputs);
    return runner->run(inputs)[0].clone();
  }

  ValueId quantize(ValueId data, const Levels& levels, const Shape& step_shape = {}) {
    return add(Quantize(levels), {data, steps(step_shape, 1.0F / 512)});
  }
  ValueId dequantize(ValueId data, const Shape& step_shape = {}) {
    return add(Dequantize(some_levels(graph.type(data).element).zero), {data, steps(step_shape, 1.0F / 512)});
  }
  Shape some_step_shape(const Shape& shape) {
    Shape steps(shape.size(), 1);
    if (const std::int64_t axis = between(0, 5); axis < std::ssize(shape)) steps[axis] = shape[axis];
    return steps;
  }

  /// A layer on unsigned levels that every oneDNN can run exactly, and that is large enough to be given to
  /// it.
  ValueId regular_layer(ValueId data, ValueId residual = kNoValue, DataType element = kUnsigned) {
    Conv op;
    op.window.pads = {1, 1, 1, 1};
    op.epilogue.last = {Function::relu};
    op.epilogue.levels = {.residual_zero = 3, .residual_step = 1.0F / 64, .output = Levels{element}};
    if (residual == kNoValue) op.epilogue.levels = {.output = Levels{element}};
    return add(op, {data, constant(drawn({32, 32, 3, 3}, kSigned, -64, 64)), kNoValue, residual,
                    powers_of_two({32}, 0x1p-17F), powers_of_two({1}, 1.0F / 64)});
  }

  static bool has_onednn_kernels() { return !open_backend("cpu")->info().name.ends_with("(baseline)"); }

  Tactics tactics = Tactics::all;
  std::vector<StepInfo> steps_run;
};

TEST_F(CpuLevels, Convolution) {
  tactics = Tactics::own;
  repeat(120, [&] {
    const std::int64_t kernel = one_of({1, 1, 2, 3, 3, 5});
    Conv op;
    op.window = some_window(kernel);
    op.groups = one_of({1, 1, 1, 2, 3});
    const std::int64_t channels = kernel > 3 ? 3 : one_of({2, 3, 8, 17, 32, op.groups > 1 ? 5 : 85});
    const ValueId data = picture(op.groups * channels, 2 * kernel, some_sign());
    expect_layer(op, {data, {op.groups * some_channels(), channels, kernel, kernel}, 128, maybe()}, "int8");
    EXPECT_EQ(std::ranges::count_if(steps_run, [](const StepInfo& step) { return step.precision == "int8"; }),
              1);
  });
}

TEST_F(CpuLevels, ConvolutionAlongOneAxis) {
  repeat(8, [&] {
    Conv op;
    op.window = {
        .strides = {between(1, 2)}, .dilations = {between(1, 2)}, .pads = {between(0, 2), between(0, 2)}};
    op.groups = one_of({1, 6});
    expect_layer(op, {some_input({2, 6, 23}, some_sign()), {6, 6 / op.groups, 3}}, "int8");
  });
}

TEST_F(CpuLevels, Depthwise) {
  repeat(80, [&] {
    const std::int64_t kernel = one_of({1, 3, 3, 5});
    Conv op;
    op.window = some_window(kernel);
    op.groups = one_of({2, 3, 8, 17, 58, 85});
    const DataType element = some_element();
    const ValueId data = picture(op.groups, one_of({2, 2, 7}) * kernel, element);
    expect_layer(op, {data, {op.groups, 1, kernel, kernel}, 128, element != kFloat && maybe()}, "depthwise");
  });
}

TEST_F(CpuLevels, Dense) {
  repeat(60, [&] {
    const std::int64_t channels = one_of({1, 3, 17, 64, 301});
    const DataType element = some_element();
    const ValueId data = some_input({between(1, 2), one_of({1, 7, 70}), channels}, element);
    expect_layer(Dense{}, {data, {one_of({1, 5, 17, 85, 200}), channels}, 128, element != kFloat && maybe()},
                 element == kFloat ? "" : "int8");
  });
}

TEST_F(CpuLevels, FloatDataWithLevelsElsewhere) {
  repeat(40, [&] {
    const std::int64_t kernel = one_of({1, 3});
    Conv op;
    op.window = some_window(kernel);
    op.groups = one_of({1, 1, 1, 2});
    const std::int64_t channels = one_of({3, 16});
    const ValueId data = picture(op.groups * channels, one_of({6, 20}), kFloat);
    expect_layer(op, {data, {op.groups * one_of({2, 17, 85, 130}), channels, kernel, kernel}},
                 op.groups > 1 ? "epilogue" : "");
  });
}

TEST_F(CpuLevels, ExtremeLevelsDoNotSaturate) {
  for (const Tactics allowed : {Tactics::all, Tactics::own}) {
    tactics = allowed;
    for (const int level : {255, 127, -128}) {
      for (const int weight : {127, -128, 65, -65, 64, -64}) {
        SCOPED_TRACE(text("{} by {}", level, weight));
        static_cast<Sketch&>(*this) = {};
        const ValueId data = input(drawn({1, 64, 4, 500}, level > 127 ? kUnsigned : kSigned, level, level));
        const std::vector<float> sums =
            to_floats(run(add(Conv{}, {data, constant(drawn({64, 64, 1, 1}, kSigned, weight, weight)),
                                       kNoValue, kNoValue, constant(drawn({64}, kFloat, 1, 1))}),
                          ""));
        EXPECT_EQ(std::ranges::count(sums, 64 * level * weight), 64 * 4 * 500);
      }
    }
  }
}

TEST_F(CpuLevels, SumsThatCouldOutgrowThirtyTwoBitsAreStillRight) {
  constexpr std::int64_t kTerms = 1 << 17;
  output(add(Dense{}, {input(drawn({1, kTerms}, kUnsigned, 255, 255)),
                       constant(drawn({1, kTerms}, kSigned, -128, -128)), kNoValue, kNoValue,
                       constant(drawn({1}, kFloat, 1, 1))}));
  MemoryStore store;
  const auto runner = open_backend("cpu")->compile(graph, {.threads = 1}, store)->make_runner();
  EXPECT_EQ(to_floats(runner->run(inputs)[0]), std::vector{-255.0F * 128 * kTerms});
}

TEST_F(CpuLevels, LargeLayersWithSmallWeightsGoToOneDnn) {
  if (!has_onednn_kernels()) GTEST_SKIP() << "oneDNN is not used on levels without AVX2";
  repeat(40, [&] {
    const std::int64_t kernel = one_of({1, 3});
    Conv op;
    op.window = {
        .strides = {1, between(1, 2)}, .dilations = {one_of({1, 1, 2}), 1}, .pads = Shape(4, kernel / 2)};
    op.groups = one_of({1, 1, 1, 2});
    const std::int64_t channels = kernel == 1 ? 128 : 48;
    const std::int64_t height = (kernel == 1 ? 46 : 18) / op.groups + 2;
    const ValueId data = some_layout({1, op.groups * channels, height, 17 * op.window.strides[1]}, kUnsigned);
    expect_layer(op, {data, {op.groups * 80, channels, kernel, kernel}, 64, maybe()}, "onednn");
  });
}

TEST_F(CpuLevels, LargeLayersOfAnyLevelsGoToOneDnnIfThereIsVnni) {
  repeat(24, [&] {
    const std::int64_t kernel = one_of({1, 3});
    Conv op;
    op.window = {.strides = Shape(2, between(1, 2)), .pads = Shape(4, kernel / 2)};
    const std::int64_t channels = kernel == 1 ? 512 : 64;
    const ValueId data =
        channels_last({1, channels, 7 * op.window.strides[0], 9 * op.window.strides[0]}, some_sign());
    expect_layer(op, {data, {one_of({256, 272}), channels, kernel, kernel}, 128, maybe()}, "");
    for (const StepInfo& step : steps_run) EXPECT_FALSE(step.tactic.ends_with("int8 vnni"));
  });
}

TEST_F(CpuLevels, AResidualIsOverwrittenOnlyByItsLastReader) {
  if (!has_onednn_kernels()) GTEST_SKIP() << "oneDNN is not used on levels without AVX2";
  repeat(8, [&] {
    const ValueId x = channels_last({1, 32, 30, 30}, kUnsigned);
    const ValueId shortcut = regular_layer(x, x, some_sign());
    const ValueId alias = slice(shortcut, 1, 0, 5);
    const ValueId sum = regular_layer(x, shortcut, graph.type(shortcut).element);
    ValueId next = regular_layer(x, maybe() ? sum : regular_layer(x, kNoValue, some_sign()));
    next = regular_layer(next, next, graph.type(shortcut).element);
    expect_same(maybe() ? concat({next, alias}, 1) : regular_layer(x, maybe() ? sum : next), "onednn");
  });
}

TEST_F(CpuLevels, QuantizeAndDequantize) {
  repeat(80, [&] {
    const DataType element = some_element();
    ValueId x = picture(some_channels(), 1, element);
    const Shape shape = graph.shape(x);
    if (element != kFloat) x = dequantize(x, some_step_shape(shape));
    if (element == kFloat || maybe()) x = quantize(x, some_levels(some_sign()), some_step_shape(shape));
    expect_same(x, "quantize");
  });
}

TEST_F(CpuLevels, QuantizeSaturatesWhatIsOutOfRange) {
  const ValueId x =
      input(make_tensor<float>({8}, {NAN, INFINITY, -INFINITY, 3e38F, -1e10F, 0.5F, 1.5F, -2.5F}));
  EXPECT_EQ(to_floats(run(add(Quantize({kSigned, 3}), {x, number(1)}), "quantize")),
            (std::vector<float>{-128, 127, -128, 127, -128, 3, 5, 1}));
}

TEST_F(CpuLevels, AFunctionBetweenLevelsIsOneStep) {
  repeat(30, [&] {
    const Shape shape{2, some_channels(), 9, 7};
    const ValueId a = dequantize(some_layout(shape, some_sign()), some_step_shape(shape));
    const ValueId b =
        maybe() ? dequantize(some_input({shape[1], 1, 1}, some_sign())) : some_layout(shape, kFloat);
    Elementwise op;
    op.instructions = {{Function::add, {0, 1, -1}}, {Function::max, {2, 0, -1}}};
    expect_same(quantize(add(op, {a, b}), some_levels(some_sign()), some_step_shape(shape)), "elementwise");
    EXPECT_EQ(std::ranges::count_if(steps_run, [](const StepInfo& step) { return step.op != "Reorder"; }), 1);
  });
}

TEST_F(CpuLevels, MaxPool) {
  repeat(50, [&] {
    const std::int64_t kernel = between(1, 4);
    Pool op;
    op.window = some_window(kernel);
    op.ceil_mode = maybe();
    expect_same(add(op, {picture(some_channels(), 2 * kernel, some_sign())}), "int8 pool");
  });
}

TEST_F(CpuLevels, NearestResize) {
  repeat(10, [&] {
    const ValueId scales = constant(make_tensor<float>({4}, {1, 1, 2, maybe() ? 2 : 0.7F}));
    expect_same(add(Resize{}, {picture(some_channels(), 3, some_sign()), scales}), "int8 resize");
  });
}

TEST_F(CpuLevels, LayersWriteIntoAConcatenationThatIsShuffled) {
  repeat(30, [&] {
    const std::int64_t half = some_channels();
    const Levels levels = some_levels(some_sign());
    const ValueId x = picture(5, 2, kUnsigned);
    const auto part = [&] {
      Conv op;
      op.epilogue.levels.output = levels;
      return add(op, {x, constant(drawn({half, 5, 1, 1}, kSigned, -128, 127)), kNoValue, kNoValue,
                      powers_of_two({half}, 0x1p-14F), powers_of_two({1}, 1.0F / 64)});
    };
    const ValueId joined = concat({part(), part()}, one_of({1, 1, 2, 3}));
    const Shape shape = graph.shape(joined);
    const std::int64_t groups = shape[1] % 2 == 0 ? 2 : 1;
    const ValueId split = reshape(joined, {shape[0], groups, -1, shape[2], shape[3]});
    const ValueId shuffled = reshape(transpose(split, {0, 2, 1, 3, 4}), shape);
    const ValueId filler = constant(drawn({}, levels.element, levels.zero, levels.zero));
    expect_same(add(Pad{}, {shuffled, list({0, 0, 1, 0, 0, 0, 2, 1}), filler}), "copy");
  });
}

TEST_F(CpuTest, ThePeakRateOnLevelsIsMeasured) {
  const double rate = open_backend("cpu")->peak_rates(1).value_or(PeakRates{}).int8;
  EXPECT_TRUE(rate > 0 && std::isfinite(rate)) << rate;
}

}  // namespace
}  // namespace boxkiln::testing
