#include "backend/cuda/plan/expressions.h"

#include "backend/cuda/plan/expectation.h"

namespace boxkiln::cuda {
namespace {

Body elementwise_expression(Site& site) {
  std::string body;
  std::vector<std::string> registers;
  for (const ValueId input : site.node.inputs) {
    body += text("const auto r{} = {};\n", registers.size(),
                 site.writer.read_broadcast(input, site.index, site.lanes));
    registers.push_back(text("r{}[j]", registers.size()));
  }
  const std::string lane = instructions_source(*site.node.as<Elementwise>(), registers);
  return body + "Result result;\n" + site.each_lane(lane + text("result[j] = {};", registers.back())) +
         "return result;";
}

const std::map<std::string_view, Body (*)(Site&)>& expressions() {
  static const std::map<std::string_view, Body (*)(Site&)> by_kind{
      {"Elementwise", elementwise_expression}, {"Reshape", reshape_expression},
      {"Transpose", transpose_expression},     {"Slice", slice_expression},
      {"Concat", concat_expression},           {"Pad", pad_expression},
      {"Expand", repeat_expression},           {"Tile", repeat_expression},
      {"Gather", gather_expression},           {"GatherElements", gather_elements_expression},
      {"Expectation", expectation_expression}, {"Pool", pool_expression},
      {"Resize", resize_expression},           {"GridSample", grid_sample_expression},
      {"RoiAlign", roi_align_expression},      {"Preprocess", preprocess_expression},
  };
  return by_kind;
}

}  // namespace

bool is_expression(const Node& node) {
  return expressions().contains(node.op->kind());
}

Body expression_of(KernelWriter& writer, const Node& node, Lanes lanes) {
  const Graph& graph = writer.graph();
  const Shape& output = graph.shape(node.outputs[0]);
  Site site{writer,
            node,
            lanes,
            graph.operands(node),
            graph.shape(node.inputs[0]),
            output,
            index_names(output.size())};
  return expressions().at(node.op->kind())(site);
}

}  // namespace boxkiln::cuda
