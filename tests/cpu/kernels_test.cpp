#include <unistd.h>

#include <cmath>
#include <cstdlib>

#include "base/convert.h"
#include "cpu/drawn_cases.h"
#include "graph/interpreter.h"
#include "graph/ops/detection.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pool.h"
#include "graph/ops/reduce.h"
#include "graph/ops/sampling.h"
#include "graph/ops/selection.h"

namespace boxkiln::testing {
namespace {

class CpuKernels : public DrawnCases {
 protected:
  std::int64_t some_channels() { return one_of({1, 2, 3, 5, 8, 13, 16, 24, 37, 58}); }

  /// Planar, channels-last, or some of the channels of a wider picture.
  ValueId picture(std::int64_t channels, std::int64_t least_side) {
    const Shape size{between(1, 2), least_side + between(0, 9), least_side + between(0, 20)};
    if (maybe()) return input({size[0], channels, size[1], size[2]});
    const std::int64_t step = one_of({1, 1, 2});
    const ValueId wide = transpose(input({size[0], size[1], size[2], channels * step + 1}), {0, 3, 1, 2});
    return slice(wide, 1, 1, INT32_MAX, step);
  }
  ValueId activate(ValueId data) {
    const Activation activation = some_activation();
    return apply(activation.function, {data}, activation.alpha, activation.beta);
  }
  ValueId some_epilogue(ValueId data) {
    if (maybe()) data = activate(data);
    if (maybe()) data = apply(Function::add, {apply(Function::mul, {data, number(0.7F)}), number(0.2F)});
    if (maybe()) data = apply(Function::add, {data, input(graph.shape(data))});
    return maybe() ? activate(data) : data;
  }
  ValueId some_layout(const Shape& shape) {
    Shape axes;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      axes.insert(axes.begin() + between(0, axis), axis);
    Shape stored(shape.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) stored[axes[axis]] = shape[axis];
    return transpose(input(stored, 3), axes);
  }
  /// They tie often, and make overlaps that are exactly at a threshold.
  ValueId whole_numbers(const Shape& shape) { return apply(Function::round, {input(shape, 6)}); }
  Shape some_shape() {
    return {between(1, 3), one_of({1, 4, 9, 40}), one_of({1, 2, 8, 35}), one_of({1, 2, 7, 19})};
  }
  ValueId some_move(ValueId x) {
    Shape shape = graph.shape(x);
    const std::int64_t axis = between(0, 3);
    const std::int64_t other = (axis + between(1, 3)) % 4;
    Shape numbers{0, 1, 2, 3};
    switch (between(0, 7)) {
      case 0:
        std::swap(numbers[axis], numbers[other]);
        return transpose(x, numbers);
      case 1:
        shape[other] *= std::exchange(shape[axis], 1);
        return reshape(x, shape);
      case 2:
        std::swap(shape[axis], shape[other]);
        return reshape(x, shape);
      case 3:
        return maybe() ? slice(x, axis, shape[axis] / 3, INT32_MAX, between(1, 2))
                       : slice(x, axis, -1, INT32_MIN, -1);
      case 4:
        return concat({activate(x), x}, axis);
      case 5:
        return conv(x, one_of({2, 9}));
      case 6:
        return add(Pad{}, {x, list({shape[axis] > 1 ? -1 : 1, 2, 1, 0}), number(0.5F), list({axis, other})});
      default:
        numbers = {1, 1, 1, 1};
        numbers[axis] = 3;
        return shape[axis] == 1 ? add(Expand{}, {x, list(numbers)}) : add(Tile{}, {x, list(numbers)});
    }
  }
  /// Whatever had to be copied, this kernel did the work.
  void expect_kernel(ValueId result, const std::string& kernel) {
    const std::string kernels = check({result});
    EXPECT_NE(kernels.find(kernel), std::string::npos) << kernels;
    EXPECT_EQ(kernels.find("reference"), std::string::npos) << kernels;
  }
};

TEST_F(CpuKernels, Convolution) {
  repeat(150, [&] {
    Conv op;
    const std::int64_t kernel = one_of({1, 1, 2, 3, 5});
    op.window = some_window(kernel);
    const std::string kernels =
        check({some_epilogue(conv(picture(some_channels(), 2 * kernel), some_channels(), kernel, op))});
    EXPECT_EQ(kernels.find("reference"), std::string::npos) << kernels;
  });
}

TEST_F(CpuKernels, DepthwiseConvolution) {
  repeat(200, [&] {
    Conv op;
    const std::int64_t kernel = one_of({1, 3, 3, 5, 5, 7});
    op.window = some_window(kernel);
    op.groups = std::max<std::int64_t>(some_channels(), 2);
    expect_kernel(some_epilogue(conv(picture(op.groups, 2 * kernel), op.groups, kernel, op)), "depthwise");
  });
}

TEST_F(CpuKernels, AWindowLargerThanThePicture) {
  repeat(20, [&] {
    Conv op;
    op.window.pads = {3, 2, 3, 2};
    op.groups = one_of({1, 16});
    check({conv(input({1, 16, between(1, 2), between(1, 6)}), 16, 5, op)});
  });
}

TEST_F(CpuKernels, GroupedAndLargeConvolutionsUseOneDnn) {
  repeat(30, [&] {
    Conv op;
    op.window = some_window(3);
    op.groups = between(2, 3);
    expect_kernel(
        some_epilogue(conv(picture(op.groups * between(1, 8), 5), op.groups * between(2, 8), 3, op)),
        "onednn");
  });
  repeat(1, [&] { expect_kernel(some_epilogue(conv(input({1, 64, 26, 25}), 64, 3)), "onednn"); });
  repeat(1, [&] { expect_kernel(some_epilogue(conv(input({1, 3, 4, 6, 5}), 4, 3)), "onednn"); });
  repeat(1, [&] {
    expect_kernel(add(Conv{}, {input({1, 3, 6, 5}), input({4, 3, 2, 2}), input(Shape{4})}), "onednn");
  });
}

TEST_F(CpuKernels, TransposedConvolution) {
  repeat(40, [&] {
    ConvTranspose op;
    const std::int64_t kernel = between(2, 4);
    op.window = some_window(kernel);
    op.groups = between(1, 2);
    op.output_padding = {between(0, op.window.strides[0] - 1), between(0, op.window.strides[1] - 1)};
    const std::int64_t channels = op.groups * between(1, 9);
    const std::int64_t filters = between(1, 9);
    expect_kernel(
        some_epilogue(add(op, {picture(channels, 4), weights({channels, filters, kernel, kernel}, 0.3F),
                               weights({filters * op.groups})})),
        "onednn");
  });
}

TEST_F(CpuKernels, MatrixProducts) {
  repeat(60, [&] {
    const Shape shape = some_shape();
    check({some_epilogue(add(MatMul{}, {some_layout(shape), weights({shape[3], some_channels()}, 0.3F)}))});
  });
  repeat(40, [&] {
    const Shape shape = some_shape();
    const Shape other =
        maybe() ? Shape{shape[3], 5} : Shape{one_of({1, shape[1]}), shape[3], some_channels()};
    expect_kernel(add(MatMul{}, {some_layout(shape), some_layout(other)}), "onednn");
  });
}

TEST_F(CpuKernels, Pools) {
  repeat(100, [&] {
    Pool op;
    op.mode = maybe() ? Pool::Mode::max : Pool::Mode::average;
    op.window = some_window(between(2, 4));
    op.ceil_mode = maybe();
    op.count_padding = maybe();
    expect_kernel(add(op, {picture(some_channels(), 7)}), "pool");
  });
}

TEST_F(CpuKernels, ReductionsAndSoftmax) {
  repeat(120, [&] {
    Reduce op;
    op.mode = static_cast<Reduce::Mode>(between(0, 3));
    op.keep_dims = maybe();
    const std::int64_t axis = between(0, 3);
    const Shape axes = maybe() ? Shape{axis} : Shape{axis, (axis + between(1, 3)) % 4};
    expect_kernel(add(op, {some_layout(some_shape()), list(axes)}), "lines");
  });
  repeat(60, [&] {
    ArgReduce op;
    op.axis = between(-4, 3);
    op.largest = maybe();
    op.keep_dims = maybe();
    expect_kernel(add(op, {apply(Function::round, {some_layout(some_shape())})}), "lines");
  });
  repeat(60, [&] {
    Softmax op;
    op.axis = between(-4, 3);
    expect_kernel(add(op, {apply(Function::mul, {some_layout(some_shape()), number(one_of({1, 50}))})}),
                  "lines");
  });
  repeat(30, [&] {
    const Shape shape = some_shape();
    LayerNorm op;
    op.axis = between(2, 3);
    op.epsilon = 0.01F;
    const Shape line(shape.begin() + op.axis, shape.end());
    expect_kernel(add(op, {some_layout(shape), weights(line), maybe() ? weights(line) : kNoValue}), "lines");
  });
}

TEST_F(CpuKernels, TopKBreaksTiesAsTheReferenceDoes) {
  repeat(80, [&] {
    auto op = std::make_shared<TopK>();
    op->axis = between(0, 2);
    op->largest = maybe();
    const Shape shape{between(1, 3), one_of({1, 9, 33, 700}), one_of({1, 5, 20})};
    // Rounding makes ties and negative zeros, and the logarithm makes NaN and infinity.
    const ValueId data =
        apply(maybe() ? Function::log : Function::neg, {apply(Function::round, {some_layout(shape)})});
    const ValueId count = list({between(1, std::min(shape[op->axis], one_of({4, 1000})))});
    const std::vector<ValueId> results = graph.add_node("top", op, {data, count}, 2);
    if (maybe()) output(results[0]);
    expect_kernel(results[1], "top-k");
  });
}

TEST_F(CpuKernels, SuppressionInAGraph) {
  repeat(30, [&] {
    const std::int64_t count = one_of({1, 7, 300});
    BoundedNms op;
    op.center_boxes = maybe();
    op.area_margin = between(0, 1);
    op.limit = between(1, count);
    op.iou_threshold = 0.25F * between(0, 4);
    op.score_threshold = maybe() ? -INFINITY : 0;
    expect_kernel(add(op, {whole_numbers({3, count, 4}), whole_numbers({3, 5, count})}), "suppression");
  });
}

TEST_F(CpuKernels, SelectBoxesKeepsTheReferenceRows) {
  repeat(40, [&] {
    const std::int64_t count = one_of({1, 7, 900});
    auto op = std::make_shared<SelectBoxes>();
    op->suppression = static_cast<SelectBoxes::Suppression>(between(0, 2));
    const std::vector<float> settings{static_cast<float>(one_of({0, 3, 9})), 0.25F * between(0, 4),
                                      maybe() ? 1.0F : 0.0F};
    const std::vector operands{whole_numbers({2, count, 4}), whole_numbers({2, count}),
                               whole_numbers({2, count}), input(make_tensor({3}, settings))};
    for (const ValueId result : graph.add_node("select", op, operands, 2)) output(result);
    const std::vector<Tensor> expected = interpret(graph, inputs);
    const auto runner = compile()->make_runner();
    const std::vector<Tensor> actual = runner->run(inputs);
    ASSERT_EQ(to_integers(actual[1]), to_integers(expected[1]));
    for (const int image : {0, 1}) {
      const auto rows = [&](const Tensor& all) {
        return all.values<float>().subspan(image * count * 6, to_integers(actual[1])[image] * 6);
      };
      EXPECT_TRUE(std::ranges::equal(rows(actual[0]), rows(expected[0])));
    }
  });
}

TEST_F(CpuKernels, Sampling) {
  repeat(40, [&] {
    Resize op;
    op.mode = static_cast<Resize::Mode>(between(0, 2));
    const auto scales = maybe() ? std::vector<float>{1, 1, 2, 0.7F} : std::vector<float>{1, 2, 1.5F, 1};
    expect_kernel(add(op, {picture(some_channels(), 3), constant(make_tensor({4}, scales))}), "resize");
  });
  repeat(30, [&] {
    GridSample op;
    op.align_corners = maybe();
    const ValueId data = picture(some_channels(), 1);
    expect_kernel(add(op, {data, input({graph.shape(data)[0], between(1, 30), 7, 2}, 1.3F)}), "sample");
  });
}

TEST_F(CpuKernels, BroadcastChainsInAnyLayout) {
  repeat(120, [&] {
    const Shape shape = some_shape();
    const auto operand = [&] {
      Shape some(shape.begin() + between(0, 3), shape.end());
      for (std::int64_t& size : some) size = one_of({1, size, size});
      return some_layout(some);
    };
    const ValueId product = apply(Function::mul, {operand(), activate(some_layout(shape))});
    const ValueId chosen =
        apply(Function::where, {apply(Function::less, {product, number(0.1F)}), operand(), product});
    check({concat({chosen, some_layout(shape)}, between(0, 3))});
  });
}

TEST_F(CpuKernels, RandomNetworksOfViewsAndCopies) {
  repeat(300, [&] {
    std::vector<ValueId> values{some_layout(some_shape())};
    for (int node = 0; node < 7; ++node) {
      const ValueId x = values[maybe() ? values.size() - 1 : between(0, values.size() - 1)];
      if (graph.type(x).size() < 20'000) values.push_back(some_move(x));
    }
    check({apply(Function::neg, {values[between(0, values.size() - 1)]}),
           concat({values.back(), values.back()}, between(0, 3))});
  });
}

TEST_F(CpuKernels, FunctionsHoldAtTheExtremes) {
  const std::vector<float> values{-1e30F, -200,  -88, -20, -1e-20F, -0.0F, 0,    1e-3F,
                                  0.17F,  0.18F, 3,   20,  88,      89,    1e4F, NAN};
  const ValueId x = input(make_tensor({std::ssize(values)}, values));
  std::vector<ValueId> outputs;
  for (const Activation& function : kActivations)
    outputs.push_back(apply(function.function, {x}, function.alpha, function.beta));
  for (const Function function :
       {Function::exp, Function::erf, Function::log, Function::sqrt, Function::reciprocal}) {
    outputs.push_back(apply(function, {x}));
  }
  check(outputs);
}

TEST_F(CpuKernels, PreprocessGivesTheReferenceBits) {
  repeat(40, [&] {
    Preprocess op;
    op.height = between(1, 150);
    op.width = between(1, 70);
    op.bgr = maybe();
    op.channels_last = maybe();
    op.mean = {103.53F, 116.28F, 123.675F};
    op.scale = {1 / 57.375F, 1 / 57.12F, 1 / 58.395F};
    op.pad = 114;
    const std::int64_t width = between(1, 90);
    const std::int64_t height = between(1, 200);
    const std::int64_t stride = 3 * width + between(0, 2);
    std::vector<std::uint8_t> pixels(stride * (height - 1) + 3 * width);
    for (std::uint8_t& byte : pixels) byte = between(0, 255);
    Shape frames{reinterpret_cast<std::int64_t>(pixels.data()),
                 stride,
                 width,
                 height,
                 maybe(),
                 between(1, op.width),
                 between(1, op.height),
                 between(-3, 5),
                 between(-3, 5)};
    frames.resize(2 * kFrameFields);  // The second slot is blank.
    expect_kernel(add(op, {input(make_tensor({2, kFrameFields}, frames))}), "preprocess");
    EXPECT_TRUE(to_floats(compile()->make_runner()->run(inputs)[0]) ==
                to_floats(interpret(graph, inputs)[0]));
  });
}

// A process picks its instruction set once, so each narrower one needs a process of its own.
TEST_F(CpuTest, KernelsPassWithNarrowerInstructionSets) {
  const std::string device = open_backend("cpu")->info().name;
  if (device.ends_with("(baseline)")) GTEST_SKIP() << "there is none narrower than this: " << device;
  for (const std::string limit : {"SSE41", "AVX2", "AVX2_VNNI", "AVX512_CORE", "AVX512_CORE_VNNI"}) {
    if (limit != "SSE41" && device.ends_with("(avx2)")) continue;
    const std::string command =
        text("ONEDNN_MAX_CPU_ISA={} /proc/{}/exe --gtest_brief=1 '--gtest_filter=CpuKernels.*:CpuLevels.*'",
             limit, getpid());
    EXPECT_EQ(std::system(command.c_str()), 0) << command;
  }
}

}  // namespace
}  // namespace boxkiln::testing
