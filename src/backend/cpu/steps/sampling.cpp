#include "graph/ops/sampling.h"

#include <cstring>

#include "backend/cpu/steps/steps.h"

namespace boxkiln::cpu {
namespace {

bool is_untouched(const Resize::Taps& taps, Index size) {
  return taps.count == 1 && std::ranges::equal(taps.index, row_major(static_cast<int>(size)));
}

AxisTaps for_kernel(const Resize::Taps& taps) {
  return {taps.count, taps.index.data(), taps.weight.data()};
}

/// Levels are resized by picking the nearest pixels.
Step pick_pixels(const Builder& builder, const View& input, const View& output, const Resize::Taps& row_taps,
                 const Resize::Taps& column_taps) {
  const Index height = output.shape[2];
  const Index lines = output.shape[0] * height;
  const auto run = [=](const Task& task) {
    const AnyPictures from = task.any_pictures(input);
    const AnyPictures to = task.any_pictures(output);
    const Interval share = task.share(lines);
    for (Index line = share.begin; line < share.end; ++line) {
      const Index image = line / height;
      const Index row = line % height;
      for (Index column = 0; column < output.shape[3]; ++column) {
        std::memcpy(to.at(image, row, column), from.at(image, row_taps.index[row], column_taps.index[column]),
                    output.shape[1]);
      }
    }
  };
  return {.tactic = "int8 resize",
          .operands = {input, output},
          .tasks = builder.tasks_for(10.0 * lines * output.shape[3], lines),
          .run = run,
          .precision = Precision::int8};
}

bool lower_resize(Builder& builder, const Node& node, const Resize& op) {
  const Shape& shape = builder.graph.shape(node.inputs[0]);
  const std::vector<Resize::Taps> taps = op.resolve(builder.graph.operands(node));
  // Any axis that keeps its size can serve as the channels.
  const int channel_axis = is_untouched(taps[1], shape[1]) ? 1 : 3;
  if (!is_untouched(taps[0], shape[0]) || !is_untouched(taps[channel_axis], shape[channel_axis]))
    return false;
  const Order axes = channel_axis == 1 ? row_major(4) : Order{0, 3, 1, 2};
  const View input = builder.adjacent_along(node.inputs[0], channel_axis).permuted(axes);
  const View output = builder.place_adjacent_along(node.outputs[0], channel_axis).permuted(axes);
  if (is_eight_bit(input.element)) {
    builder.add(pick_pixels(builder, input, output, taps[axes[2]], taps[axes[3]]));
    return true;
  }
  const Index rows = output.shape[0] * output.shape[2];
  const double cycles = 0.4 * output.size() * taps[axes[2]].count * taps[axes[3]].count;
  builder.add(
      {kernel_tactic("resize"), {input, output}, builder.tasks_for(cycles, rows), [=](const Task& task) {
         execute(ResizeJob{task.pictures(input), task.pictures(output), output.shape[2], output.shape[3],
                           output.shape[1], for_kernel(taps[axes[2]]), for_kernel(taps[axes[3]]),
                           task.share(rows)});
       }});
  return true;
}

bool lower_grid_sample(Builder& builder, const Node& node, const GridSample& op) {
  if (op.mode != GridSample::Mode::linear || op.padding != GridSample::Padding::zeros) return false;
  const View input = builder.adjacent_along(node.inputs[0], 1);
  const View grid = builder.dense(node.inputs[1]);
  const View output = builder.place_dense(node.outputs[0], channels_last(4));
  const Index channels = input.shape[1];
  const Index points = grid.shape[1] * grid.shape[2];
  const Index all_points = grid.shape[0] * points;
  const auto run = [=, align_corners = op.align_corners](const Task& task) {
    const Interval share = task.share(all_points);
    for (Index at = share.begin; at < share.end;) {
      const Index count = std::min(share.end - at, points - at % points);
      Pictures picture = task.pictures(input);
      picture.data = picture.at(at / points, 0, 0);
      execute(GridSampleJob{picture, input.shape[2], input.shape[3], channels, align_corners,
                            task.data(grid) + 2 * at, task.data(output) + at * channels, count});
      at += count;
    }
  };
  builder.add({kernel_tactic("grid sample"),
               {input, grid, output},
               builder.tasks_for(30.0 * all_points + output.size(), all_points),
               run});
  return true;
}

}  // namespace

bool lower_sampling(Builder& builder, const Node& node) {
  if (!node.as<Resize>() && !node.as<GridSample>()) return false;
  const TensorType& data = builder.graph.type(node.inputs[0]);
  const bool has_kernel =
      data.element == DataType::float32 || (is_eight_bit(data.element) && node.as<Resize>());
  if (!has_kernel || data.rank() != 4) return false;
  if (const auto* op = node.as<Resize>()) return lower_resize(builder, node, *op);
  return lower_grid_sample(builder, node, *node.as<GridSample>());
}

}  // namespace boxkiln::cpu
