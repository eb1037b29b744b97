#include "backend/cuda/plan/layer_kernels.h"
#include "backend/cuda/plan/source_text.h"

namespace boxkiln::cuda {
namespace {

std::string epilogue_value(const Layer& layer, const Epilogue& epilogue, const std::string& lane) {
  const auto activate = [&](const Activation& activation, const std::string& x) {
    if (activation.function == Function::silu && layer.output.element != DataType::float32)
      return text("Functions{{}}.silu_for_half({})", x);
    return activation ? apply(activation.function, {x}, activation.alpha, activation.beta) : x;
  };
  std::string value = activate(epilogue.first, "biased" + lane);
  if (epilogue.scale != 1) value += " * " + literal(epilogue.scale);
  if (epilogue.shift != 0) value += " + " + literal(epilogue.shift);
  if (layer.residual.pitch != 0) value += " + residual" + lane;
  return activate(epilogue.last, value);
}

std::string_view sum_type(const Layer& layer) {
  return layer.math == Precision::int8 ? "int" : "float";
}

/// Two results as a pair of halves.
std::string half_epilogue_value(const Layer& layer) {
  Epilogue epilogue = layer.epilogue;
  Activation& outermost = layer.outermost(epilogue);
  std::string rounding = "to_halves";
  if (outermost.function == Function::relu || outermost.function == Function::clip) {
    rounding = text("Functions{{{}, {}}}.{}_halves", literal(outermost.alpha), literal(outermost.beta),
                    name_of(outermost.function));
    outermost = {};
  }
  return text("{}({}, {})", rounding, epilogue_value(layer, epilogue, "[0]"),
              epilogue_value(layer, epilogue, "[1]"));
}

}  // namespace

bool Layer::padded() const {
  for (const int axis : {0, 1}) {
    const std::int64_t last =
        (window.output[axis] - 1) * window.strides[axis] + (window.kernel[axis] - 1) * window.dilations[axis];
    if (window.pads_begin[axis] != 0 || last >= window.input[axis]) return true;
  }
  return false;
}

bool Layer::pointwise() const {
  return taps() == 1 && groups == 1 && !depthwise && !transposed && !padded() &&
         window.input == window.output;
}

Activation& Layer::outermost(Epilogue& of) const {
  return !of.last && of.scale == 1 && of.shift == 0 && residual.pitch == 0 ? of.first : of.last;
}

std::string layer_source(const Layer& layer, std::string_view name) {
  const WindowGeometry& window = layer.window;
  const std::string numbers = constants_source({
      {"Batch", layer.batch},
      {"Groups", layer.groups},
      {"Inputs", layer.inputs},
      {"Outputs", layer.outputs},
      {"RealOutputs", layer.real_outputs},
      {"Height", window.input[0]},
      {"Width", window.input[1]},
      {"OutputHeight", window.output[0]},
      {"OutputWidth", window.output[1]},
      {"KernelHeight", window.kernel[0]},
      {"KernelWidth", window.kernel[1]},
      {"StrideY", window.strides[0]},
      {"StrideX", window.strides[1]},
      {"DilationY", window.dilations[0]},
      {"DilationX", window.dilations[1]},
      {"PadTop", window.pads_begin[0]},
      {"PadLeft", window.pads_begin[1]},
      {"DataPitch", layer.data.pitch},
      {"ResidualPitch", layer.residual.pitch},
      {"OutputPitch", layer.output.pitch},
      {"Transposed", layer.transposed},
      {"Padded", layer.padded()},
      {"Pointwise", layer.pointwise()},
      {"HasLevels", layer.has_levels()},
      {"DividesLast", layer.divides_last},
      {"PadsWithZeroPoint", layer.pads_with_zero_point()},
      {"HasOutputZero", layer.epilogue.levels.output.value_or(Levels{}).zero != 0},
  });
  return text(
      "#include \"functions.cuh\"\nstruct {} {{\n{}using Data = {};\nusing Residual = {};\nusing Output = "
      "{};\nusing Sum = {};\n"
      "static DEVICE float epilogue(float biased, float residual) {{ return {}; }}\n"
      "static DEVICE unsigned half_epilogue(Pack<float, 2> biased, Pack<float, 2> residual) {{ return {}; "
      "}}\n}};\n",
      name, numbers, stored_type(layer.data.element), stored_type(layer.residual.element),
      stored_type(layer.output.element), sum_type(layer), epilogue_value(layer, layer.epilogue, ""),
      half_epilogue_value(layer));
}

std::string wgmma_source(const Layer& layer, std::int64_t columns, bool weights_first) {
  const bool is_integer = layer.math == Precision::int8;
  const char* data = layer.data.element == DataType::uint8 ? "u8" : "s8";
  const std::string types =
      is_integer ? text("k32.s32.{}.{}", weights_first ? "s8" : data, weights_first ? data : "s8")
                 : "k16.f32.f16.f16";
  std::vector<std::string> registers;
  std::vector<std::string> operands;
  const std::int64_t count = columns / 2;
  for (int i = 0; i < count; ++i) {
    registers.push_back(text("%{}", i));
    operands.push_back(text("\"+{}\"(sums[{}][{}])", is_integer ? 'r' : 'f', i / 4, i % 4));
  }
  return text(
      "struct Instruction {{\nstatic DEVICE void run({} (&sums)[{}][4], uint64 left, uint64 right) {{\n"
      "asm volatile(\"wgmma.mma_async.sync.aligned.m64n{}{} {{{}}}, %{}, %{}, 1{};\"\n"
      ": {} : \"l\"(left), \"l\"(right));\n}}\n}};\n",
      sum_type(layer), columns / 8, columns, types, join(registers), count, count + 1,
      is_integer ? "" : ", 1, 1, 0, 0", join(operands));
}

Shape window_bounds(const WindowGeometry& window) {
  const auto last = [&](int axis) {
    return (window.output[axis] - 1) * window.strides[axis] - window.pads_begin[axis] -
           (window.input[axis] - 1);
  };
  return {-window.pads_begin[1], -window.pads_begin[0], last(1), last(0)};
}

}  // namespace boxkiln::cuda
