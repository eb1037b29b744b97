#include "backend/cuda/plan/expressions.h"

#include "backend/cuda/plan/expectation.h"
#include "graph/ops/quantize.h"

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

std::string data_and_steps(const Site& site) {
  site.writer.include("levels.cuh");
  const std::string data = site.read_input(site.index);
  return text("const auto data = {};\nconst auto steps = {};\n", data,
              site.writer.read_broadcast(site.node.inputs[1], site.index, site.lanes));
}

Body quantize_expression(Site& site) {
  const Levels& levels = site.node.as<Quantize>()->levels;
  return data_and_steps(site) + text("Pack<float, {}> scaled;\n", site.lanes.width) +
         site.each_lane("scaled[j] = data[j] / steps[j];") +
         text("return widen(to_levels<{}, {}>(scaled, {}));", stored_type(levels.element), levels.zero != 0,
              levels.zero);
}

Body dequantize_expression(Site& site) {
  return data_and_steps(site) + "Result result;\n" +
         site.each_lane(text("result[j] = (data[j] - {}) * steps[j];", site.node.as<Dequantize>()->zero)) +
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
      {"Quantize", quantize_expression},       {"Dequantize", dequantize_expression},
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
