#include "graph/ops/gather.h"
#include "graph/ops/movement.h"
#include "support/op_cases/levels.h"

namespace boxkiln::testing {
namespace {

using enum DataType;

const std::pair<const char*, Rounding> kRoundings[] = {{"signed", kSigned},
                                                       {"unsigned", kAfterRelu},
                                                       {"asymmetric", kAsymmetric},
                                                       {"signed_asymmetric", {{int8, -37}}}};

Rounding per_channel(Levels levels, int channels) {
  Rounding rounding{levels, {}};
  for (int channel = 0; channel < channels; ++channel)
    rounding.steps.push_back(std::ldexp(1.0F, -5 - channel % 3));
  return rounding;
}

/// Reaches both ends of the range.
ValueId rounded_input(Sketch& s, const Shape& shape, const Rounding& rounding = kSigned) {
  return rounded(s, s.input(shape, 2.5F), rounding);
}

/// Multiples of 1/128, which every precision holds, and half of which are ties between two levels.
Tensor fine_numbers(const Shape& shape, int most) {
  Tensor tensor = whole_numbers(float32, shape, -most, most);
  for (float& value : tensor.values<float>()) value /= 128;
  return tensor;
}

void add_conversions(CaseTable& table) {
  for (const auto& [name, own] : kRoundings) {
    const Rounding& rounding = own;
    table.add(text("quantize_{}", name), [=](Sketch& s) {
      return quantize(s, s.input(fine_numbers({2, 5, 7, 9}, 400)), rounding);
    });
    table.add(text("dequantize_{}", name), [=](Sketch& s) {
      const Levels& levels = rounding.levels;
      return dequantize(
          s, s.input(whole_numbers(levels.element, {3, 131}, levels.lowest(), levels.highest())), rounding);
    });
  }
  table.add("round_each_channel", [](Sketch& s) {
    return rounded_input(s, {2, 19, 5, 3}, per_channel({}, 19));
  });
  table.add("requantize", [](Sketch& s) {
    return quantize(s, rounded_input(s, {70, 3}, kAfterRelu), kAsymmetric);
  });
}

void add_convolutions(CaseTable& table) {
  struct Layer {
    const char* name;
    Shape data;
    std::int64_t filters, kernel, stride = 1, groups = 1;
  };
  for (const Layer& layer : {Layer{"3x3", {2, 32, 9, 11}, 48, 3},
                             {"1x1", {1, 64, 13, 10}, 72, 1},
                             {"depthwise", {1, 40, 9, 8}, 40, 3, 1, 40}}) {
    for (const auto& [name, own] : kRoundings) {
      const Rounding& rounding = own;
      table.add(text("conv_{}_{}", layer.name, name), [=](Sketch& s) {
        const ValueId data = rounded_input(s, layer.data, rounding);
        return quantize(s, quantized_conv(s, data, layer.filters, layer.kernel, 1, layer.groups), rounding);
      });
    }
  }
  for (const Layer& layer : {Layer{"stem", {1, 3, 30, 26}, 32, 7, 2},
                             {"odd_channels", {1, 13, 7, 5}, 19, 3},
                             {"strided", {1, 64, 11, 14}, 64, 3, 2},
                             {"strided_1x1", {2, 32, 8, 7}, 64, 1, 2},
                             {"grouped", {1, 32, 6, 7}, 48, 3, 1, 4},
                             {"depthwise_strided", {1, 21, 11, 9}, 21, 5, 2, 21}}) {
    table.add(text("conv_{}", layer.name), [=](Sketch& s) {
      const ValueId data = rounded_input(s, layer.data, kAsymmetric);
      return quantize(s, quantized_conv(s, data, layer.filters, layer.kernel, layer.stride, layer.groups),
                      kSigned);
    });
  }
  table.add("conv_with_asymmetric_weights", [](Sketch& s) {
    const ValueId data = rounded_input(s, {1, 24, 6, 5}, kAsymmetric);
    return s.add(Conv(), {data, quantized_weights(s, {20, 24, 3, 3}, 0, uint8, {128, 90, 170})});
  });
  // Pairs of these products are beyond 16 bits, in which processors without VNNI would add them.
  table.add("conv_of_extremes", [](Sketch& s) {
    const ValueId data = dequantize(s, s.input(whole_numbers(uint8, {1, 64, 5, 6}, 250, 255)), kAfterRelu);
    const ValueId weights = s.constant(whole_numbers(int8, {32, 64, 1, 1}, 120, 127));
    return s.add(Conv(), {data, dequantize(s, weights, kSigned)});
  });
}

void add_epilogues(CaseTable& table) {
  const auto add = [&](const std::string& name, const CaseTable::Change& finish) {
    table.add(name, [=](Sketch& s) {
      return finish(s, quantized_conv(s, rounded_input(s, {1, 32, 7, 6}), 40, 3));
    });
  };
  add("to_floats", silu);
  add("relu_to_signed", [](Sketch& s, ValueId x) { return quantize(s, relu(s, x), kSigned); });
  add("to_steps_of_each_channel", [](Sketch& s, ValueId x) {
    return quantize(s, x, per_channel({uint8, 90}, 40));
  });
  add("negative_scales",
      [](Sketch& s, ValueId x) { return quantize(s, product(s, x, s.number(-0.5F)), kSigned); });
  add("float_residual", [](Sketch& s, ValueId x) {
    return quantize(s, sum(s, x, s.input(fine_numbers(s.graph.shape(x), 128))), kSigned);
  });
  for (const auto& [name, own] : kRoundings) {
    const Rounding& rounding = own;
    add(text("residual_{}", name), [=](Sketch& s, ValueId x) {
      return quantize(s, relu(s, sum(s, x, rounded_input(s, s.graph.shape(x), rounding))), kAfterRelu);
    });
  }
  add("rounded_before_residual", [](Sketch& s, ValueId x) {
    const ValueId other = rounded_input(s, s.graph.shape(x), kAfterRelu);
    return quantize(s, sum(s, rounded(s, x, kAsymmetric), other), kSigned);
  });
  add("rounded_before_leaky_relu", [](Sketch& s, ValueId x) {
    return quantize(s, s.apply(Function::leaky_relu, {rounded(s, x, kAsymmetric)}, 0.125F), kSigned);
  });
  table.add("float_layer_to_levels", [](Sketch& s) {
    const ValueId weights = s.constant(fine_numbers({32, 3, 3, 3}, 40));
    return quantize(s, s.add(Conv(), {s.input(fine_numbers({1, 3, 12, 9}, 200)), weights}), kAsymmetric);
  });
  table.add("float_layer_with_residual", [](Sketch& s) {
    return sum(s, padded_conv(s, s.input({1, 16, 6, 7}), 24, 3),
               rounded_input(s, {1, 24, 6, 7}, kAsymmetric));
  });
}

void add_dense_layers(CaseTable& table) {
  table.add("dense_of_one_row", [](Sketch& s) {
    return quantized_linear(s, rounded_input(s, {1, 200}, kAfterRelu), 77);
  });
  table.add("dense_block", [](Sketch& s) {
    const ValueId x = rounded_input(s, {2, 35, 64}, kAsymmetric);
    const ValueId hidden = rounded(s, relu(s, quantized_linear(s, x, 90)), kAfterRelu);
    return quantize(s, sum(s, quantized_linear(s, hidden, 64), x), kSigned);
  });
}

void add_movements(CaseTable& table) {
  const auto add = [&](const std::string& name, const CaseTable::Change& move) {
    table.add(name + "_between_layers", [=](Sketch& s) {
      const ValueId moved = move(s, quantized_conv(s, rounded_input(s, {1, 16, 9, 10}), 48, 1));
      return quantized_conv(s, rounded(s, moved, kAsymmetric), 24, 1);
    });
  };
  add("max_pool", [](Sketch& s, ValueId x) { return pool(s, x, Pool::Mode::max, square_window(3, 2)); });
  add("upsample", upsample);
  add("slice", [](Sketch& s, ValueId x) { return s.slice(s.slice(x, 1, 5, 42), 3, 1, 9, 2); });
  add("pyramid", [](Sketch& s, ValueId x) {
    return s.concat(
        {x, pool(s, x, Pool::Mode::max, square_window(5)), pool(s, x, Pool::Mode::max, square_window(9))}, 1);
  });
  add("shuffle", [](Sketch& s, ValueId x) {
    return s.reshape(s.transpose(s.reshape(x, {1, 2, 24, 9, 10}), {0, 2, 1, 3, 4}), {1, 48, 9, 10});
  });
  add("gather", [](Sketch& s, ValueId x) {
    return s.add(along<Gather>(1), {x, s.list({7, 0, 47, 3, 3, 20})});
  });
  add("pad", [](Sketch& s, ValueId x) { return s.add(Pad(), {x, s.list({0, 0, 1, 0, 0, 16, 2, 1})}); });
  table.add("max_pool_of_signed", [](Sketch& s) {
    return pool(s, s.input(whole_numbers(int8, {2, 21, 7, 8}, -128, 20)), Pool::Mode::max, square_window(3));
  });
}

}  // namespace

void add_level_cases(CaseTable& table) {
  table.prefix = "levels";
  for (const auto add : {add_conversions, add_convolutions, add_epilogues, add_dense_layers, add_movements})
    add(table);
  table.add("resnet_for_onnx_runtime", [](Sketch& s) { return resnet_for_onnx_runtime(s, int8); });
  table.add("resnet_for_tensorrt", resnet_for_tensorrt);
}

}  // namespace boxkiln::testing
