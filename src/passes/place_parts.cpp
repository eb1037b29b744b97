#include "passes/place_parts.h"

#include "base/fail.h"

namespace boxkiln::passes {

bool place_parts(Rewriter& rewriter, const Node& node, const Graph& parts) {
  std::vector<ValueId> placed(parts.values.size(), kNoValue);
  auto port = parts.inputs.begin();
  for (const ValueId input : node.inputs) {
    if (input != kNoValue) placed[(port++)->value] = input;
  }
  const auto place = [&](ValueId value) {
    if (value == kNoValue) return kNoValue;
    if (placed[value] == kNoValue) {
      placed[value] =
          rewriter.add_constant(node.name + parts.values[value].name, parts.values[value].constant);
    }
    return placed[value];
  };
  for (Node part : parts.nodes) {
    for (ValueId& input : part.inputs) input = place(input);
    const std::vector<ValueId> outputs =
        rewriter.add_node(node.name + part.name, part.op, part.inputs, part.outputs.size());
    for (std::size_t index = 0; index < outputs.size(); ++index) placed[part.outputs[index]] = outputs[index];
  }
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    if (node.outputs[index] == kNoValue) continue;
    if (index >= parts.outputs.size()) fail_input("{}: it has no output {}", node.label(), index);
    rewriter.replace(node.outputs[index], place(parts.outputs[index].value));
  }
  return true;
}

}  // namespace boxkiln::passes
