#include <cmath>

#include "backend/cpu/steps/line_set.h"
#include "backend/cpu/steps/steps.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reduce.h"

namespace boxkiln::cpu {
namespace {

using Mode = LinesJob::Mode;

/// The order of what is left of a tensor after reducing some axes.
Order order_after(const Order& order, const std::vector<int>& axes, bool keeps_them) {
  if (keeps_them) return order;
  Order left;
  for (const int axis : order) {
    if (std::ranges::count(axes, axis) > 0) continue;
    left.push_back(axis -
                   static_cast<int>(std::ranges::count_if(axes, [&](int gone) { return gone < axis; })));
  }
  return left;
}

void add_lines(Builder& builder, const LineSet& lines, Mode mode, const View& output) {
  builder.add({kernel_tactic("lines"),
               {lines.view, output},
               lines.tasks(builder, mode == Mode::softmax ? 1.5 : 0.4),
               [=](const Task& task) { execute(lines.job(task, mode, task.data(output))); }});
}

bool lower_reduce(Builder& builder, const Node& node, const Reduce& op) {
  constexpr std::pair<Reduce::Mode, Mode> kModes[] = {{Reduce::Mode::sum, Mode::sum},
                                                      {Reduce::Mode::mean, Mode::mean},
                                                      {Reduce::Mode::max, Mode::max},
                                                      {Reduce::Mode::min, Mode::min}};
  const auto* mode = std::ranges::find(kModes, op.mode, &std::pair<Reduce::Mode, Mode>::first);
  if (mode == std::end(kModes)) return false;
  const std::vector<int> axes = op.resolve(builder.graph.operands(node));
  const LineSet lines(builder, node.inputs[0], axes, builder.order(node.inputs[0]));
  add_lines(builder, lines, mode->second,
            builder.place_dense(node.outputs[0], order_after(lines.order, axes, op.keep_dims)));
  return true;
}

/// Where each line first has the value that `job` found.
void locate_extremes(const LinesJob& job, std::int64_t* positions) {
  const Lines& lines = job.input;
  for_each_line(job, [&](const float* line, Index bundle, Index across) {
    const float extreme = job.output[bundle * lines.width + across];
    const auto value = [&](Index at) { return line[at * lines.element_stride]; };
    Index best = 0;
    if (!std::isnan(extreme)) {
      while (best + 1 < lines.length && value(best) != extreme) ++best;
    } else {
      // As in the reference, a NaN wins only if it comes first.
      for (Index at = 1; at < lines.length; ++at) {
        if (job.mode == Mode::max ? value(at) > value(best) : value(at) < value(best)) best = at;
      }
    }
    positions[bundle * lines.width + across] = best;
  });
}

bool lower_arg_reduce(Builder& builder, const Node& node, const ArgReduce& op) {
  if (op.last_on_tie) return false;
  const std::vector<int> axes{normalize_axis(op.axis, builder.graph.type(node.inputs[0]).rank())};
  const LineSet lines(builder, node.inputs[0], axes, builder.order(node.inputs[0]));
  const View output = builder.place_dense(node.outputs[0], order_after(lines.order, axes, op.keep_dims));
  const View extremes = builder.add_buffer({DataType::float32, {output.size()}}, row_major(1));
  builder.add({kernel_tactic("lines"),
               {lines.view, output, extremes},
               lines.tasks(builder, 1),
               [=, mode = op.largest ? Mode::max : Mode::min](const Task& task) {
                 const LinesJob job = lines.job(task, mode, task.data(extremes));
                 execute(job);
                 locate_extremes(job, task.data<std::int64_t>(output));
               }});
  return true;
}

bool lower_softmax(Builder& builder, const Node& node, const Softmax& op) {
  if (op.log || op.trailing_axes) return false;
  const int axis = normalize_axis(op.axis, builder.graph.type(node.inputs[0]).rank());
  const LineSet lines(builder, node.inputs[0], {axis}, builder.order(node.inputs[0]));
  add_lines(builder, lines, Mode::softmax, builder.place_dense(node.outputs[0], lines.order));
  return true;
}

bool lower_layer_norm(Builder& builder, const Node& node, const LayerNorm& op) {
  const Graph& graph = builder.graph;
  const Shape& shape = graph.shape(node.inputs[0]);
  Order axes = row_major(std::ssize(shape));
  axes.erase(axes.begin(), axes.begin() + normalize_axis(op.axis, shape.size()));
  const Shape line(shape.begin() + axes[0], shape.end());
  const auto spans_line = [&](ValueId value) {
    return value == kNoValue ||
           (graph.type(value).size() == element_count(line) &&
            element_count(broadcast_shapes(graph.shape(value), line)) == element_count(line));
  };
  if (node.outputs.size() > 1 || !spans_line(node.inputs[1]) || !spans_line(node.input(2))) return false;

  const LineSet lines(builder, node.inputs[0], axes, row_major(std::ssize(shape)));
  const View scale = builder.dense(node.inputs[1]);
  const View bias = builder.dense(node.input(2));
  const View output = builder.place_dense(node.outputs[0]);
  builder.add({kernel_tactic("lines"),
               {lines.view, scale, bias, output},
               lines.tasks(builder, 1),
               [=, epsilon = op.epsilon](const Task& task) {
                 LinesJob job = lines.job(task, Mode::layer_norm, task.data(output));
                 job.scale = task.data(scale);
                 job.bias = task.data(bias);
                 job.epsilon = epsilon;
                 execute(job);
               }});
  return true;
}

}  // namespace

bool lower_lines(Builder& builder, const Node& node) {
  if (node.input(0) == kNoValue || builder.graph.type(node.inputs[0]).element != DataType::float32)
    return false;
  if (const auto* op = node.as<Reduce>()) return lower_reduce(builder, node, *op);
  if (const auto* op = node.as<ArgReduce>()) return lower_arg_reduce(builder, node, *op);
  if (const auto* op = node.as<Softmax>()) return lower_softmax(builder, node, *op);
  return node.as<LayerNorm>() != nullptr && lower_layer_norm(builder, node, *node.as<LayerNorm>());
}

}  // namespace boxkiln::cpu
