#include "cuda/level_cases.h"

#include <cmath>

#include "graph/ops/layer.h"
#include "graph/ops/quantize.h"
#include "support/op_cases/table.h"

namespace boxkiln::testing {
namespace {

constexpr Levels kUnsigned{DataType::uint8, 0};
constexpr Levels kSigned{DataType::int8, 0};
constexpr float kOutputStep = 1.0F / 32;
constexpr float kOneLevel = 1.01F / 127;
constexpr float kHalfRounding = 1e-3F;

/// All its numbers are small multiples of powers of two, so that FP16 and FP32 compute it exactly.
struct LevelLayer {
  Shape data;
  std::int64_t filters;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t groups = 1;
  std::optional<Levels> in = kUnsigned;  ///< Without levels it is float, like the other two.
  std::optional<Levels> out = kUnsigned;
  bool has_residual = false;
  std::optional<Levels> residual = kUnsigned;
  Activation activation{Function::relu};
  bool steps_by_channel = false;
  /// Makes a float result FP16.
  bool is_convolved = false;

  static Tensor multiples(const Shape& shape, std::int64_t low, std::int64_t high, float unit, int seed) {
    Tensor tensor = whole_numbers(DataType::float32, shape, low, high, seed);
    for (float& value : tensor.values<float>()) value *= unit;
    return tensor;
  }

  static Tensor values(const Shape& shape, const std::optional<Levels>& levels, int seed) {
    return levels ? whole_numbers(levels->element, shape, levels->lowest(), levels->highest(), seed)
                  : multiples(shape, -16, 16, 1.0F / 8, seed);
  }

  void operator()(Sketch& sketch) const {
    Conv op;
    op.groups = groups;
    op.window = square_window(kernel, stride);
    (has_residual ? op.epilogue.last : op.epilogue.first) = activation;
    const Shape filter_shape{filters, data[1] / groups, kernel, kernel};
    const float spread = std::exp2(std::round(std::log2(element_count(filter_shape) / filters) / 2));
    std::vector<ValueId> inputs(kLayerInputs, kNoValue);
    inputs[kLayerData] = sketch.input(values(data, in, 1));
    inputs[kLayerWeights] = sketch.constant(in ? whole_numbers(DataType::int8, filter_shape, -15, 15, 2)
                                               : multiples(filter_shape, -8, 8, 1 / spread / 4, 2));
    inputs[kLayerBias] = sketch.constant(multiples({filters}, -16, 16, 1.0F / 16, 3));
    if (in) {
      op.epilogue.levels.data_zero = in->zero;
      inputs[kLayerScales] = sketch.constant(multiples({filters}, 1, 3, 1 / spread / 1024, 4));
    }
    const Shape shape{data[0], filters, ceil_div(data[2], stride), ceil_div(data[3], stride)};
    if (has_residual) inputs[kLayerResidual] = sketch.input(values(shape, residual, 5));
    if (has_residual && residual) {
      op.epilogue.levels.residual_zero = residual->zero;
      op.epilogue.levels.residual_step = 1.0F / 64;
    }
    op.epilogue.levels.output = out;
    std::vector<float> steps(steps_by_channel ? filters : 1);
    for (std::size_t channel = 0; channel < steps.size(); ++channel)
      steps[channel] = std::ldexp(kOutputStep, static_cast<int>(channel % 3));
    if (out) inputs[kLayerOutputSteps] = sketch.constant(float_list(steps));
    const ValueId result = sketch.graph.add("layer", op, inputs);
    if (out) return sketch.output(sketch.add(Dequantize(0), {result, sketch.number(1)}));
    sketch.output(is_convolved ? identity_layer(sketch, result) : result);
  }

  ValueId identity_layer(Sketch& sketch, ValueId value) const {
    Tensor weights(DataType::float32, {filters, filters, 1, 1});
    for (std::int64_t filter = 0; filter < filters; ++filter)
      weights.values<float>()[filter * (filters + 1)] = 1;
    return sketch.add(Conv(), {value, sketch.constant(weights)});
  }
};

}  // namespace

const std::vector<LevelCase>& level_cases() {
  using L = LevelLayer;
  constexpr Levels kShifted{DataType::uint8, 37};
  constexpr Levels kSignedShifted{DataType::int8, -101};
  constexpr std::nullopt_t kFloat = std::nullopt;
  static const std::vector<LevelCase> cases{
      {{"pointwise_residual", L{.data = {3, 128, 28, 27}, .filters = 256, .has_residual = true}}},
      {{"wide_tiles",
        L{.data = {4, 64, 66, 64}, .filters = 256, .kernel = 3, .has_residual = true, .residual = kSigned}}},
      {{"few_pixels_long_sum", L{.data = {1, 512, 7, 7},
                                 .filters = 264,
                                 .kernel = 3,
                                 .in = kSigned,
                                 .out = kSigned,
                                 .activation = {}}}},
      {{"many_pixels_short_sum",
        L{.data = {5, 24, 75, 75}, .filters = 144, .activation = {Function::clip, 0, 6}}}},
      {{"strided_odd_channels",
        L{.data = {2, 58, 45, 45}, .filters = 116, .kernel = 3, .stride = 2, .steps_by_channel = true}}},
      {{"strided_pointwise", L{.data = {3, 85, 31, 34},
                               .filters = 72,
                               .stride = 2,
                               .in = kShifted,
                               .out = kSignedShifted,
                               .activation = {}}}},
      {{"channels_3_to_17", L{.data = {3, 3, 37, 41}, .filters = 17, .kernel = 3}}},
      {{"channels_17_to_85", L{.data = {2, 17, 33, 29},
                               .filters = 85,
                               .kernel = 3,
                               .out = kShifted,
                               .has_residual = true,
                               .residual = kSignedShifted,
                               .steps_by_channel = true}}},
      {{"padded_with_a_zero_point",
        L{.data = {2, 96, 19, 23}, .filters = 48, .kernel = 5, .in = kSignedShifted}}},
      {{"stem_with_a_zero_point",
        L{.data = {2, 3, 63, 66}, .filters = 64, .kernel = 7, .stride = 2, .in = kShifted}}},
      {{"float_stem", L{.data = {2, 3, 127, 130}, .filters = 64, .kernel = 7, .stride = 2, .in = kFloat}}},
      {{"float_residual",
        L{.data = {2, 48, 21, 19}, .filters = 24, .kernel = 3, .has_residual = true, .residual = kFloat}}},
      {{"groups", L{.data = {2, 128, 30, 30}, .filters = 128, .kernel = 3, .groups = 4}}},
      {{"odd_groups",
        L{.data = {2, 51, 17, 19}, .filters = 15, .kernel = 3, .stride = 2, .groups = 3, .in = kShifted}}},
      {{"one_pixel", L{.data = {1, 1000, 1, 1}, .filters = 85, .out = kFloat}}},
      {{"fp32_head",
        L{.data = {2, 136, 19, 21}, .filters = 85, .kernel = 3, .out = kFloat, .has_residual = true}}},
      {{"depthwise", L{.data = {4, 88, 57, 59},
                       .filters = 88,
                       .kernel = 3,
                       .groups = 88,
                       .in = kShifted,
                       .has_residual = true}}},
      {{"float_depthwise", L{.data = {2, 58, 41, 39},
                             .filters = 58,
                             .kernel = 5,
                             .stride = 2,
                             .groups = 58,
                             .in = kFloat,
                             .out = kSigned,
                             .steps_by_channel = true}}},
      {{"silu", L{.data = {2, 64, 40, 41},
                  .filters = 80,
                  .kernel = 3,
                  .in = kSigned,
                  .out = kSigned,
                  .activation = {Function::silu}}},
       kOneLevel},
      {{"to_half",
        L{.data = {3, 96, 37, 39}, .filters = 85, .kernel = 3, .out = kFloat, .is_convolved = true}},
       kHalfRounding},
      {{"to_half_with_residual", L{.data = {3, 160, 57, 59},
                                   .filters = 128,
                                   .out = kFloat,
                                   .has_residual = true,
                                   .residual = kFloat,
                                   .is_convolved = true}},
       kHalfRounding},
  };
  return cases;
}

}  // namespace boxkiln::testing
