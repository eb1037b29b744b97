#include "backend/cuda/plan/kernel_writer.h"
#include "backend/cuda/plan/ranking.h"
#include "backend/cuda/plan/steps.h"
#include "graph/ops/detection.h"
#include "graph/ops/selection.h"

namespace boxkiln::cuda {
namespace {

std::string reader(KernelWriter& writer, ValueId value, Lanes lanes = {}) {
  const Index index = index_names(writer.graph().type(value).rank());
  return text("[&]({}) {{ return {}; }}", parameters(index), writer.read(value, index, lanes));
}

/// A function for each of the node's tensors, as the kernels of selection.cuh take them.
std::string accessors(KernelWriter& writer, const Node& node) {
  std::vector<std::string> functions;
  for (const ValueId input : node.inputs)
    functions.push_back(reader(writer, input, functions.empty() ? Lanes{2, 4} : Lanes{}));
  for (const ValueId output : node.outputs) {
    const Index index = index_names(writer.graph().type(output).rank());
    functions.push_back(text("[&]({}, auto pack) {{ {}; }}", parameters(index),
                             writer.write(writer.placement().make_home(output, false), index, {}, "pack")));
  }
  writer.include("selection.cuh");
  return join(functions, ",\n");
}

}  // namespace

Step bounded_nms_step(Planner& planner, const Node& node) {
  const BoundedNms& op = *node.as<BoundedNms>();
  const Shape& scores = planner.graph().shape(node.inputs[1]);
  const auto [kernel, ranking] =
      ranking_launch(planner.target(), scores[0] * scores[1], scores[2], scores[2]);
  KernelWriter writer(planner.placement());
  const std::string functions = accessors(writer, node);
  return writer.finish(node.name, node.op->kind(), kernel,
                       text("bounded_nms<{}, {}, {}, {}>({}, {}, {}, {},\n{});\n", ranking, scores[1],
                            op.limit, op.center_boxes, literal(op.score_threshold), literal(op.iou_threshold),
                            literal(op.area_margin), functions, reader(writer, node.outputs[0])));
}

Step select_boxes_step(Planner& planner, const Node& node) {
  using Suppression = SelectBoxes::Suppression;
  const Suppression suppression = node.as<SelectBoxes>()->suppression;
  const bool weighted = suppression == Suppression::weighted;
  const Shape& scores = planner.graph().shape(node.inputs[1]);
  const auto [kernel, ranking] = ranking_launch(planner.target(), scores[0], scores[1], scores[1]);
  KernelWriter writer(planner.placement());
  const int winner_words = weighted ? 6 : 1;
  const std::string winners = writer.pointer(
      planner.placement().allocate({scores[0], scores[1], winner_words}, {DataType::int32}), true);
  return writer.finish(node.name, node.op->kind(), kernel,
                       text("select_boxes<{}, {}, {}>({}, {});\n", ranking, suppression != Suppression::none,
                            weighted, winners, accessors(writer, node)));
}

}  // namespace boxkiln::cuda
