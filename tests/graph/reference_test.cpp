#include <gtest/gtest.h>

#include <cmath>

#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reshape.h"
#include "graph/ops/sampling.h"
#include "graph/ops/selection.h"
#include "graph/ops/sequence.h"
#include "support/errors.h"
#include "support/op_cases/table.h"
#include "support/tensors.h"

// Every expected value here was worked out by hand from the operator's definition.
namespace boxkiln::testing {
namespace {

using F = Function;

Tensor run(const Op& op, const std::vector<Tensor>& inputs, std::size_t output = 0) {
  return op.evaluate(inputs).at(output);
}

Tensor list(const Shape& values) {
  return integer_list(values);
}

TEST(Reference, ConvSlidesItsKernelWithoutFlippingIt) {
  Conv op;
  const std::vector inputs{counting({1, 1, 3, 3}), floats({1, 1, 2, 2}, {1, 10, 100, 1000}),
                           float_list({0.5F})};
  EXPECT_TRUE(holds(run(op, inputs), {1, 1, 2, 2}, {5421.5F, 6532.5F, 8754.5F, 9865.5F}));
  op.window = {.dilations = {2, 2}};
  EXPECT_TRUE(holds(run(op, inputs), {1, 1, 1, 1}, {9731.5F}));
  op.window = {.strides = {2, 2}, .pads = {1, 0, 0, 1}};
  EXPECT_TRUE(holds(run(op, inputs), {1, 1, 2, 2}, {2100.5F, 300.5F, 8754.5F, 906.5F}));
}

TEST(Reference, AutomaticPaddingPutsTheOddPixelAtTheNamedEnd) {
  Conv op;
  const std::vector inputs{counting({1, 1, 3}), floats({1, 1, 2}, {1, 10})};
  op.window.auto_pad = AutoPad::same_upper;
  EXPECT_TRUE(holds(run(op, inputs), {1, 1, 3}, {21, 32, 3}));
  op.window.auto_pad = AutoPad::same_lower;
  EXPECT_TRUE(holds(run(op, inputs), {1, 1, 3}, {10, 21, 32}));
}

TEST(Reference, GroupsSeeOnlyTheirOwnChannels) {
  Conv forward;
  forward.groups = 2;
  EXPECT_TRUE(holds(run(forward, {counting({1, 4, 1}), floats({2, 2, 1}, {1, 10, 100, 1000})}), {1, 2, 1},
                    {21, 4300}));
  ConvTranspose backward;
  backward.groups = 2;
  EXPECT_TRUE(holds(run(backward, {counting({1, 2, 1}), floats({2, 2, 1}, {1, 10, 100, 1000})}), {1, 4, 1},
                    {1, 10, 200, 2000}));
}

TEST(Reference, ConvTransposeSpreadsEachInput) {
  ConvTranspose op;
  op.window.strides = {2};
  const std::vector inputs{counting({1, 1, 2}), floats({1, 1, 3}, {1, 10, 100})};
  EXPECT_TRUE(holds(run(op, inputs), {1, 1, 5}, {1, 10, 102, 20, 200}));
  op.window.pads = {1, 0};
  op.output_padding = {1};
  EXPECT_TRUE(holds(run(op, inputs), {1, 1, 5}, {10, 102, 20, 200, 0}));
}

TEST(Reference, EpilogueStagesComeInOrder) {
  Dense op;
  op.epilogue = {{F::relu}, -2, 1, {F::abs}};
  const Tensor result =
      run(op, {float_list({1, 2}), floats({2, 2}, {1, 1, -1, -1}), float_list({1, 1}), float_list({3, 4})});
  EXPECT_TRUE(holds(result, {2}, {4, 5}));
}

TEST(Reference, PoolsTreatPaddingAndRoundingApart) {
  Pool op;
  op.window = {.kernel = {3}, .strides = {2}, .pads = {1, 0}};
  op.ceil_mode = true;
  const Tensor data = floats({1, 1, 5}, {-3, -6, -9, -12, -15});
  EXPECT_TRUE(holds(run(op, {data}), {1, 1, 3}, {-3, -6, -12}));
  op.mode = Pool::Mode::average;
  EXPECT_TRUE(holds(run(op, {data}), {1, 1, 3}, {-4.5F, -9, -13.5F}));
  op.count_padding = true;
  EXPECT_TRUE(holds(run(op, {data}), {1, 1, 3}, {-3, -9, -13.5F}));
  op.window = {.kernel = {2}, .strides = {2}, .pads = {1, 1}};
  EXPECT_EQ(run(op, {data}).shape(), (Shape{1, 1, 3})) << "no window may start in the far padding";
}

TEST(Reference, MatrixProducts) {
  EXPECT_TRUE(holds(run(MatMul(), {counting({2, 2}), counting({2, 3})}), {2, 3}, {9, 12, 15, 19, 26, 33}));
  EXPECT_TRUE(
      holds(run(MatMul(), {counting({2, 1, 1, 2}), counting({2, 2, 1})}), {2, 2, 1, 1}, {5, 11, 11, 25}));
  EXPECT_TRUE(holds(run(MatMul(), {counting({3}), counting({3})}), {}, {14}));
  Gemm op;
  op.alpha = 2;
  op.beta = 10;
  op.transpose_a = true;
  EXPECT_TRUE(holds(run(op, {counting({2, 2}), counting({2, 1}), float_list({1})}), {2, 1}, {24, 30}));
}

TEST(Reference, RoundGoesToEvenWithinAnyBounds) {
  const Tensor values = float_list({-1.5F, 0.5F, 7.6F});
  EXPECT_TRUE(holds(run(Pointwise(F::round), {values}), {3}, {-2, 0, 8}));
  EXPECT_TRUE(holds(run(Pointwise(F::round, -1, 5), {values}), {3}, {-1, 0, 5}));
}

TEST(Reference, FunctionsOfOneFloat) {
  struct Row {
    F function;
    float at_minus_one_and_a_half;
    float at_a_half;
  };
  const std::vector<Row> rows{
      {F::neg, 1.5F, -0.5F},
      {F::abs, 1.5F, 0.5F},
      {F::sign, -1, 1},
      {F::floor, -2, 0},
      {F::ceil, -1, 1},
      {F::reciprocal, -0.666667F, 2},
      {F::sqrt, NAN, 0.707107F},
      {F::exp, 0.223130F, 1.648721F},
      {F::log, NAN, -0.693147F},
      {F::sin, -0.997495F, 0.479426F},
      {F::cos, 0.070737F, 0.877583F},
      {F::tanh, -0.905148F, 0.462117F},
      {F::erf, -0.966105F, 0.520500F},
      {F::sigmoid, 0.182426F, 0.622459F},
      {F::relu, 0, 0.5F},
      {F::leaky_relu, -0.3F, 0.5F},
      {F::elu, -0.155374F, 0.5F},
      {F::softplus, 0.201413F, 0.974077F},
      {F::clip, 0.2F, 0.4F},
      {F::hard_sigmoid, 0.1F, 0.5F},
      {F::hard_swish, -0.15F, 0.25F},
      {F::silu, -0.273638F, 0.311230F},
      {F::mish, -0.298100F, 0.375245F},
      {F::gelu, -0.100211F, 0.345731F},
      {F::gelu_tanh, -0.100428F, 0.345714F},
  };
  for (const Row& row : rows) {
    EXPECT_TRUE(holds(run(Pointwise(row.function, 0.2F, 0.4F), {float_list({-1.5F, 0.5F})}), {2},
                      {row.at_minus_one_and_a_half, row.at_a_half}))
        << name_of(row.function);
  }
}

TEST(Reference, FunctionsOfTwoValues) {
  const std::vector<std::pair<F, std::vector<float>>> rows{
      {F::add, {-5, 5, 4}},          {F::sub, {-9, 9, 0}},       {F::mul, {-14, -14, 4}},
      {F::min, {-7, -2, 2}},         {F::max, {2, 7, 2}},        {F::mod, {1, -1, 0}},
      {F::fmod, {-1, 1, 0}},         {F::prelu, {-14, 7, 2}},    {F::equal, {0, 0, 1}},
      {F::less, {1, 0, 0}},          {F::less_equal, {1, 0, 1}}, {F::greater, {0, 1, 0}},
      {F::greater_equal, {0, 1, 1}},
  };
  for (const auto& [function, expected] : rows) {
    EXPECT_TRUE(holds(run(Pointwise(function), {list({-7, 7, 2}), list({2, -2, 2})}), {3}, expected))
        << name_of(function);
    EXPECT_TRUE(
        holds(run(Pointwise(function), {float_list({-7, 7, 2}), float_list({2, -2, 2})}), {3}, expected))
        << name_of(function);
  }
}

TEST(Reference, IntegersAreExactAndNeverTrap) {
  const std::vector operands{list({-7, 5, INT64_MIN}), list({2, 0, -1})};
  EXPECT_EQ(to_integers(run(Pointwise(F::div), operands)), (Shape{-3, 0, INT64_MIN}));
  EXPECT_EQ(to_integers(run(Pointwise(F::mod), operands)), (Shape{1, 0, 0}));
  EXPECT_EQ(to_integers(run(Pointwise(F::pow), {list({3, 2, -1}), list({39, -1, -3})})),
            (Shape{4052555153018976267, 0, -1}));
  EXPECT_EQ(to_integers(run(Pointwise(F::add), {list({INT64_MAX - 3}), list({2})})), Shape{INT64_MAX - 1});
}

TEST(Reference, ChainsReadEarlierRegistersAndBroadcast) {
  Elementwise op;
  op.instructions = {{F::less, {0, 1}, 0, 0, DataType::boolean}, {F::neg, {1}}, {F::where, {2, 3, 0}}};
  EXPECT_TRUE(holds(run(op, {floats({2, 1}, {1, 5}), float_list({0, 3, 9})}), {2, 3}, {1, -3, -9, 5, 5, -9}));
  op.instructions[1].registers[0] = 3;
  EXPECT_ERROR(run(op, {float_list({1}), float_list({1})}), "register 3 is read before it is written");
}

TEST(Reference, Movement) {
  const Tensor data = counting({2, 3});
  EXPECT_TRUE(holds(run(Transpose(), {data}), {3, 2}, {1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(holds(run(Slice(), {data, list({99}), list({INT64_MIN}), list({-1}), list({-2})}), {2, 2},
                    {3, 1, 6, 4}));
  EXPECT_TRUE(holds(run(Slice(), {data, list({-1, 1}), list({INT64_MAX, 9}), {}, list({1, INT64_MAX})}),
                    {1, 1}, {5}));
  EXPECT_TRUE(
      holds(run(Slice(), {counting({3}), list({-1}), list({INT32_MAX}), {}, list({-1})}), {3}, {3, 2, 1}));
  EXPECT_TRUE(holds(run(along<Concat>(1), {data, counting({2, 1})}), {2, 4}, {1, 2, 3, 1, 4, 5, 6, 2}));
  EXPECT_TRUE(holds(run(Expand(), {counting({2, 1}), list({1, 1, 2})}), {1, 2, 2}, {1, 1, 2, 2}));
  EXPECT_TRUE(holds(run(Tile(), {counting({1, 2}), list({2, 2})}), {2, 4}, {1, 2, 1, 2, 1, 2, 1, 2}));
  auto halves = along<Split>(1);
  halves.parts = 2;
  EXPECT_TRUE(holds(run(halves, {data}, 0), {2, 2}, {1, 2, 4, 5}));
  EXPECT_TRUE(holds(run(halves, {data}, 1), {2, 1}, {3, 6}));
}

TEST(Reference, PaddingModes) {
  const auto padded = [](Pad::Mode mode, const Shape& pads) {
    Pad op;
    op.mode = mode;
    return run(op, {counting({3}), list(pads), floats({}, {9})});
  };
  EXPECT_TRUE(holds(padded(Pad::Mode::constant, {2, -1}), {4}, {9, 9, 1, 2}));
  EXPECT_TRUE(holds(padded(Pad::Mode::reflect, {2, 1}), {6}, {3, 2, 1, 2, 3, 2}));
  EXPECT_TRUE(holds(padded(Pad::Mode::edge, {2, 1}), {6}, {1, 1, 1, 2, 3, 3}));
  EXPECT_TRUE(holds(padded(Pad::Mode::wrap, {2, 1}), {6}, {2, 3, 1, 2, 3, 1}));
}

TEST(Reference, Shapes) {
  const Tensor data = counting({2, 1, 3, 4});
  EXPECT_EQ(run(Reshape(), {data, list({0, -1, 2})}).shape(), (Shape{2, 6, 2}));
  EXPECT_EQ(run(Squeeze(), {data}).shape(), (Shape{2, 3, 4}));
  EXPECT_EQ(run(Unsqueeze(), {data, list({-1, 0})}).shape(), (Shape{1, 2, 1, 3, 4, 1}));
  EXPECT_EQ(run(along<Flatten>(-1), {data}).shape(), (Shape{6, 4}));
  EXPECT_EQ(run(along<Flatten>(4), {data}).shape(), (Shape{24, 1}));
  ShapeOf last_two;
  last_two.start = -2;
  EXPECT_TRUE(holds(run(last_two, {data}), {2}, {3, 4}));
}

TEST(Reference, GathersAndScatters) {
  const Tensor data = counting({2, 3});
  const Tensor pairs = list({1, -1, 0, 1}).reshaped({2, 2});
  EXPECT_TRUE(holds(run(along<Gather>(1), {data, list({-1, 0})}), {2, 2}, {3, 1, 6, 4}));
  EXPECT_TRUE(holds(run(along<GatherElements>(1), {data, pairs}), {2, 2}, {2, 3, 4, 5}));
  EXPECT_TRUE(holds(run(GatherND(), {data, pairs}), {2}, {6, 2}));
  EXPECT_TRUE(holds(run(ScatterND(), {data, pairs, float_list({-1, -2})}), {2, 3}, {1, -2, 3, 4, 5, -1}));
  ScatterElements adding;
  adding.mode = ScatterMode::add;
  EXPECT_TRUE(holds(run(adding, {counting({3}), list({1, 1}), float_list({10, 20})}), {3}, {1, 32, 3}));
  EXPECT_TRUE(holds(data, {2, 3}, {1, 2, 3, 4, 5, 6})) << "an input was overwritten";
}

TEST(Reference, Reductions) {
  using enum Reduce::Mode;
  const std::vector<std::pair<Reduce::Mode, std::vector<float>>> rows{
      {sum, {-1, 17}},      {mean, {-0.5F, 8.5F}}, {max, {3, 12}}, {min, {-4, 5}},
      {product, {-12, 60}}, {l1, {7, 17}},         {l2, {5, 13}},  {sum_square, {25, 169}}};
  for (const auto& [mode, expected] : rows) {
    Reduce op;
    op.mode = mode;
    EXPECT_TRUE(holds(run(op, {floats({2, 2}, {3, 5, -4, 12}), list({0})}), {1, 2}, expected));
  }
  ArgReduce op;
  EXPECT_TRUE(holds(run(op, {float_list({1, 7, 7, 0})}), {1}, {1}));
  op.last_on_tie = true;
  EXPECT_TRUE(holds(run(op, {float_list({1, 7, 7, 0})}), {1}, {2}));
}

TEST(Reference, Sequences) {
  EXPECT_TRUE(holds(run(Range(), {list({10}), list({3}), list({-3})}), {3}, {10, 7, 4}));
  CumSum op;
  EXPECT_TRUE(holds(run(op, {counting({2, 2}), list({0})}), {2, 2}, {1, 2, 4, 6}));
  op.exclusive = op.reverse = true;
  EXPECT_TRUE(holds(run(op, {counting({3}), list({0})}), {3}, {5, 3, 0}));
}

TEST(Reference, Normalisation) {
  const Tensor logits = floats({2, 2}, {0, std::log(3.0F), 1000, 1000});
  EXPECT_TRUE(holds(run(Softmax(), {logits}), {2, 2}, {0.25F, 0.75F, 0.5F, 0.5F}));
  LayerNorm layer;
  layer.epsilon = 7;
  EXPECT_TRUE(holds(run(layer, {float_list({1, 7}), float_list({4, 8}), float_list({1})}), {2}, {-2, 7}));
  BatchNorm batch;
  batch.epsilon = 1;
  EXPECT_TRUE(holds(run(batch, {counting({1, 2, 2}), float_list({2, 3}), float_list({0, 1}),
                                float_list({1, 4}), float_list({3, 8})}),
                    {1, 2, 2}, {0, 1, 0, 1}));
}

TEST(Reference, ResizeCoordinates) {
  using enum Resize::Coordinates;
  const auto doubled = [](Resize::Coordinates coordinates) {
    Resize op;
    op.mode = Resize::Mode::linear;
    op.coordinates = coordinates;
    return run(op, {float_list({0, 12}), float_list({2})});
  };
  EXPECT_TRUE(holds(doubled(half_pixel), {4}, {0, 3, 9, 12}));
  EXPECT_TRUE(holds(doubled(align_corners), {4}, {0, 4, 8, 12}));
  EXPECT_TRUE(holds(doubled(asymmetric), {4}, {0, 6, 12, 12}));
  Resize nearest;
  EXPECT_TRUE(holds(run(nearest, {counting({2}), float_list({1.49F})}), {2}, {1, 2}));
  EXPECT_TRUE(holds(run(nearest, {counting({4}), {}, list({2})}), {2}, {1, 3}));
  nearest.rounding = Resize::Rounding::prefer_ceil;
  EXPECT_TRUE(holds(run(nearest, {counting({4}), {}, list({2})}), {2}, {2, 4}));
}

TEST(Reference, GridSamplePadding) {
  const std::vector inputs{counting({1, 1, 2, 2}), floats({1, 1, 3, 2}, {0, 0, 1, -0.5F, 2.5F, 0.5F})};
  GridSample op;
  EXPECT_TRUE(holds(run(op, inputs), {1, 1, 1, 3}, {2.5F, 1, 0}));
  op.padding = GridSample::Padding::border;
  EXPECT_TRUE(holds(run(op, inputs), {1, 1, 1, 3}, {2.5F, 2, 4}));
  op.padding = GridSample::Padding::reflection;
  EXPECT_TRUE(holds(run(op, inputs), {1, 1, 1, 3}, {2.5F, 2, 3}));
}

TEST(Reference, RankingPrefersTheLowerIndex) {
  const std::vector inputs{float_list({2, 9, 2, 9, NAN}), list({4})};
  TopK op;
  EXPECT_TRUE(holds(run(op, inputs), {4}, {NAN, 9, 9, 2}));
  EXPECT_TRUE(holds(run(op, inputs, 1), {4}, {4, 1, 3, 0}));
  op.largest = false;
  EXPECT_TRUE(holds(run(op, inputs, 1), {4}, {0, 2, 1, 3}));
  EXPECT_TRUE(holds(run(NonZero(), {floats({2, 2}, {0, 3, -1, 0})}), {2, 2}, {0, 1, 1, 0}));
}

TEST(Reference, SuppressionThresholdsAreStrict) {
  // The second box is half of the first, with its corners swapped.
  const Tensor boxes = floats({1, 3, 4}, {0, 0, 2, 2, 2, 1, 0, 0, 5, 5, 6, 6});
  const Tensor scores = floats({1, 2, 3}, {3, 2, 1, 2, 3, 4});
  const auto kept = [&](std::int64_t limit, float iou, float score) {
    return run(NonMaxSuppression(), {boxes, scores, list({limit}), float_list({iou}), float_list({score})});
  };
  EXPECT_TRUE(holds(kept(9, 0.49F, 1), {3, 3}, {0, 0, 0, 0, 1, 2, 0, 1, 1}));
  EXPECT_TRUE(holds(kept(2, 0.5F, 0), {4, 3}, {0, 0, 0, 0, 0, 1, 0, 1, 2, 0, 1, 1}));
  EXPECT_TRUE(holds(kept(9, 0.5F, 4), {0, 3}, {}));
}

}  // namespace
}  // namespace boxkiln::testing
