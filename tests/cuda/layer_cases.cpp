#include "cuda/layer_cases.h"

#include "graph/ops/matmul.h"

namespace boxkiln::testing {
namespace {

struct Convolution {
  Shape data;
  std::int64_t filters;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t groups = 1;
  bool residual = false;
  Function activation = Function::relu;

  void operator()(Sketch& sketch) const {
    Conv op;
    op.groups = groups;
    op.window.strides = {stride, stride};
    op.window.pads = Shape(4, kernel / 2);
    ValueId value = sketch.conv(sketch.input(data), filters, kernel, op);
    sketch.graph.nodes.back().name = "layer";
    // Another layer's output, as a real residual is.
    Shape shape = sketch.graph.shape(value);
    shape[1] = 8;
    if (residual) value = sketch.apply(Function::add, {value, sketch.conv(sketch.input(shape), filters)});
    sketch.output(sketch.conv(sketch.apply(activation, {value}, 0, 6), 8));
  }
};

/// Kernel, strides, dilations and padding that differ between the axes.
struct Lopsided {
  Shape data;
  std::int64_t filters;
  Window window;

  void operator()(Sketch& sketch) const {
    Conv op;
    op.window = window;
    const ValueId weights = sketch.weights({filters, data[1], window.kernel[0], window.kernel[1]}, 0.1F);
    const ValueId value =
        sketch.graph.add("layer", op, {sketch.input(data), weights, sketch.weights({filters})});
    sketch.output(sketch.conv(value, 8));
  }
};

/// Reads a window on one tensor, adds another, and writes between the other parts of a concatenation.
void between_neighbours(Sketch& sketch) {
  const ValueId input = sketch.input({3, 8, 21, 23});
  const ValueId wide = sketch.conv(input, 96);
  const ValueId after = sketch.conv(input, 8);
  Conv op;
  op.window.pads = Shape(4, 1);
  ValueId value = sketch.conv(sketch.slice(wide, 1, 8, 48), 48, 3, op);
  sketch.graph.nodes.back().name = "layer";
  value = sketch.apply(Function::add, {sketch.apply(Function::silu, {value}), sketch.slice(wide, 1, 48, 96)});
  sketch.output(sketch.conv(sketch.concat({wide, value, after}, 1), 8));
}

void fp32_head(Sketch& sketch) {
  const ValueId value = sketch.conv(sketch.input({2, 136, 19, 21}), 85);
  sketch.graph.nodes.back().name = "layer";
  sketch.output(value);
}

struct Block {
  Shape data;
  std::int64_t middle;  ///< 0 for no first layer.
  std::int64_t filters;
  std::int64_t kernel = 3;
  std::int64_t stride = 1;
  Function activation = Function::clip;
  std::int64_t first_kernel = 1;

  void operator()(Sketch& sketch) const {
    const ValueId input = sketch.conv(sketch.input({data[0], 8, data[2], data[3]}), data[1]);
    Conv op;
    op.window.pads = Shape(4, first_kernel / 2);
    ValueId value =
        middle == 0 ? input : sketch.apply(activation, {sketch.conv(input, middle, first_kernel, op)}, 0, 6);
    op.groups = sketch.graph.shape(value)[1];
    op.window.strides = {stride, stride};
    // At stride 2, as TensorFlow pads.
    op.window.pads = {kernel / 2 - stride / 2, kernel / 2, kernel / 2, kernel / 2};
    value = sketch.conv(sketch.apply(activation, {sketch.conv(value, op.groups, kernel, op)}, 0, 6), filters);
    sketch.graph.nodes.back().name = "layer";
    if (sketch.graph.shape(value) == data) value = sketch.apply(Function::add, {value, input});
    sketch.output(filters == 85 ? value : sketch.conv(value, 8));
  }
};

void attention_scores(Sketch& sketch) {
  const ValueId queries = sketch.transpose(sketch.input({400, 8, 32}), {1, 0, 2});
  const ValueId keys = sketch.transpose(sketch.input({404, 8, 32}), {1, 2, 0});
  sketch.output(sketch.graph.add("layer", MatMul{}, {queries, keys}));
}

}  // namespace

const std::vector<LayerCase>& layer_cases() {
  static const std::vector<LayerCase> cases{
      {"stem", Convolution{{2, 3, 127, 130}, 64, 7, 2}},
      {"few_pixels_long_sum", Convolution{{1, 512, 7, 7}, 264, 3}},
      {"many_pixels_short_sum", Convolution{{5, 24, 75, 75}, 144, 1, 1, 1, false, Function::clip}},
      {"pointwise_residual", Convolution{{3, 128, 28, 27}, 256, 1, 1, 1, true}},
      {"strided_odd_channels", Convolution{{2, 58, 45, 45}, 116, 3, 2, 1, false, Function::silu}},
      {"wide_tiles", Convolution{{4, 64, 66, 64}, 256, 3, 1, 1, true}},
      {"groups", Convolution{{2, 128, 30, 30}, 128, 3, 1, 4, false, Function::silu}},
      {"depthwise", Convolution{{4, 96, 57, 59}, 96, 3, 1, 96, true}},
      {"depthwise_strided", Convolution{{4, 58, 141, 139}, 58, 5, 2, 58}},
      {"attention_scores", attention_scores},
      {"channels_3_to_17", Convolution{{3, 3, 37, 41}, 17, 3, 1, 1, false, Function::sigmoid}},
      {"channels_17_to_85", Convolution{{2, 17, 33, 29}, 85, 3, 1, 1, true}},
      {"strided_pointwise", Convolution{{3, 85, 31, 34}, 72, 1, 2}},
      {"stride_that_skips_nothing", Convolution{{70, 85, 1, 1}, 40, 1, 2}},
      {"one_pixel", Convolution{{1, 1000, 1, 1}, 85}},
      {"odd_groups", Convolution{{2, 51, 17, 19}, 15, 3, 2, 3}},
      {"dilated", Lopsided{{2, 85, 27, 35}, 40, {{3, 3}, {1, 1}, {3, 2}, {3, 2, 3, 2}}}},
      {"lopsided", Lopsided{{3, 128, 29, 22}, 24, {{2, 5}, {2, 1}, {1, 1}, {0, 3, 1, 1}}}},
      {"stride_3", Lopsided{{2, 17, 40, 47}, 17, {{5, 1}, {2, 3}, {2, 1}, {1, 0, 4, 2}}}},
      {"between_neighbours", between_neighbours},
      {"fp32_head", fp32_head},
  };
  return cases;
}

const std::vector<LayerCase>& fusion_cases() {
  static const std::vector<LayerCase> cases{
      {"inverted_residual", Block{{3, 24, 37, 41}, 144, 24}},
      {"strided", Block{{2, 17, 45, 38}, 85, 17, 3, 2, Function::sigmoid}},
      {"few_pixels", Block{{1, 160, 7, 10}, 960, 320}},
      {"after_a_stem", Block{{2, 3, 33, 35}, 32, 16, 3, 2, Function::silu, 3}},
      {"separable", Block{{2, 58, 29, 31}, 0, 58, 5, 1, Function::relu}},
      {"separable_head", Block{{2, 136, 13, 19}, 0, 85, 7, 2, Function::silu}},
  };
  return cases;
}

}  // namespace boxkiln::testing
