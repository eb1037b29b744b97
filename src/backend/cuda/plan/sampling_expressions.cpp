#include "backend/cuda/plan/expressions.h"
#include "base/convert.h"
#include "graph/ops/detection.h"
#include "graph/ops/pool.h"
#include "graph/ops/sampling.h"

namespace boxkiln::cuda {
namespace {

constexpr int kMostUnrolledTaps = 25;

bool leaves_alone(const Resize::Taps& taps, std::int64_t size) {
  if (taps.count != 1 || taps.index.size() != size) return false;
  for (int position = 0; position < size; ++position) {
    if (taps.index[position] != position) return false;
  }
  return true;
}

template <class T>
Tensor list_of(const std::vector<T>& values) {
  return make_tensor<T>({static_cast<std::int64_t>(values.size())}, values);
}

}  // namespace

Body pool_expression(Site& site) {
  if (site.lanes.width > 1 && site.lanes.axis >= 2) return {};
  const Pool& pool = *site.node.as<Pool>();
  const WindowGeometry window = pool.geometry(site.operands);
  const int axes = static_cast<int>(window.kernel.size());
  std::string loops;
  std::string within = "true";
  std::string counted = "true";
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t taps = window.kernel[axis];
    const bool unrolled = (axis == axes - 1 ? taps : element_count(window.kernel)) <= kMostUnrolledTaps;
    loops += text("{0} for (int t{1} = 0; t{1} < {2}; ++t{1})\n",
                  unrolled ? "UNROLL" : "_Pragma(\"unroll 1\")", axis, taps);
    const std::string position = text("{} * {} + t{} * {} - {}", site.index[axis + 2], window.strides[axis],
                                      axis, window.dilations[axis], window.pads_begin[axis]);
    within += text(" && inside({}, {})", position, window.input[axis]);
    counted += text(" && {} < {}", position, window.input[axis] + window.pads_end[axis]);
    site.index[axis + 2] = text("clamp_index({}, {})", position, window.input[axis]);
  }
  if (const DataType element = site.operands[0].type->element; is_eight_bit(element)) {
    site.writer.include("levels.cuh");
    return text(
        "LargestLevels<{}, {}> largest;\n{}{{\nconst auto tap = {};\nif ({}) largest.take(tap);\n}}\nreturn "
        "largest.result();",
        stored_type(element), site.lanes.width, loops, site.read_input(site.index), within);
  }
  const bool average = pool.mode == Pool::Mode::average;
  const char* merge = average ? "result[j] + tap[j]" : "Functions{}.max(result[j], tap[j])";
  return text(
      "Result result = splat<{}>({});\nint count = 0;\n{}{{\nconst auto tap = {};\ncount += "
      "{};\n{}}}\n{}return result;",
      site.lanes.width, average ? "0.0F" : "-infinity()", loops, site.read_input(site.index),
      pool.count_padding ? counted : within, site.each_lane(text("if ({}) result[j] = {};", within, merge)),
      average ? site.each_lane("result[j] /= max(count, 1);") : "");
}

Body resize_expression(Site& site) {
  const std::vector<Resize::Taps> taps = site.node.as<Resize>()->resolve(site.operands);
  if (site.lanes.width > 1 && !leaves_alone(taps[site.lanes.axis], site.input[site.lanes.axis])) return {};
  std::string loops;
  std::string weight;
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    if (leaves_alone(taps[axis], site.input[axis])) continue;
    std::string entry = site.index[axis];
    if (taps[axis].count > 1) {
      loops += text("UNROLL for (int t{0} = 0; t{0} < {1}; ++t{0})\n", axis, taps[axis].count);
      entry += text(" * {} + t{}", taps[axis].count, axis);
      weight += site.writer.look_up(list_of(taps[axis].weight), entry) + " * ";
    }
    site.index[axis] = site.writer.look_up(list_of(taps[axis].index), entry);
  }
  if (loops.empty()) return site.return_input(site.index);
  return text("Result result = {{}};\n{}{{\nconst auto tap = {};\n{}}}\nreturn result;", loops,
              site.read_input(site.index), site.each_lane(text("result[j] += {}tap[j];", weight)));
}

Body grid_sample_expression(Site& site) {
  if (site.lanes.width > 1 && site.lanes.axis != 1) return {};
  const GridSample& op = *site.node.as<GridSample>();
  site.writer.include("sampling.cuh");
  const auto position = [&](const char* coordinate, std::int64_t size) {
    return text("grid_position<Outside({}), {}>({}[0], {})", static_cast<int>(op.padding), op.align_corners,
                site.writer.read(site.node.inputs[1], {"i0", "i2", "i3", coordinate}), size);
  };
  return text("return grid_sample<{}, {}>({}, {}, {}, {}, [&](int y, int x) {{ {} }});", site.lanes.width,
              op.mode == GridSample::Mode::nearest, position("1", site.input[2]),
              position("0", site.input[3]), site.input[2], site.input[3],
              site.return_input({"i0", "i1", "y", "x"}));
}

Body preprocess_expression(Site& site) {
  if (site.lanes.width > 1) return {};
  const Preprocess& op = *site.node.as<Preprocess>();
  site.writer.include("sampling.cuh");
  const char* channel = op.channels_last ? "i3" : "i1";
  const auto pick = [&](const std::array<float, 3>& values) {
    return text("({0} == 0 ? {1} : {0} == 1 ? {2} : {3})", channel, literal(values[0]), literal(values[1]),
                literal(values[2]));
  };
  return text(
      "const auto field = [&](int at) {{ return {}[0]; }};\n"
      "return splat<1>(__fmul_rn({}(field, {}, {}, {}, {}) - {}, {}));",
      site.read_input({"i0", "at"}), op.tabulated ? "tabulated_pixel" : "placed_pixel", channel,
      op.channels_last ? "i1, i2" : "i2, i3", op.bgr, op.pad_with_mean ? pick(op.mean) : literal(op.pad),
      pick(op.mean), pick(op.scale));
}

}  // namespace boxkiln::cuda
