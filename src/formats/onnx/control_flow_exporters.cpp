#include "formats/onnx/node_exporter.h"
#include "graph/ops/control_flow.h"

namespace boxkiln::onnx {
namespace {

Names export_if(NodeExporter& node) {
  const auto& op = node.op<If>();
  const Names inputs = node.inputs();
  const Names captured(inputs.begin() + 1, inputs.end());
  return node.add_node("If", {inputs[0]}, std::ssize(op.output_elements()),
                       {{.name = "then_branch", .body = node.body(op.bodies[0], captured)},
                        {.name = "else_branch", .body = node.body(op.bodies[1], captured)}});
}

Names export_loop(NodeExporter& node) {
  const auto& op = node.op<Loop>();
  Names inputs = node.inputs();
  const Names captured(inputs.begin() + Loop::kFirstCarried + op.carried, inputs.end());
  inputs.resize(Loop::kFirstCarried + op.carried);
  for (const int setting : {Loop::kRounds, Loop::kGoing}) inputs[setting] = node.scalar_input(setting);
  return node.add_node("Loop", inputs, std::ssize(op.output_elements()),
                       {{.name = "body", .body = node.body(op.bodies[0], captured)}});
}

}  // namespace

Exporters control_flow_exporters() {
  return {{"If", export_if}, {"Loop", export_loop}};
}

}  // namespace boxkiln::onnx
