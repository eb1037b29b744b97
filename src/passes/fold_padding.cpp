#include "base/convert.h"
#include "graph/ops/convolution.h"
#include "passes/patterns.h"
#include "passes/rules.h"

namespace boxkiln::passes {

bool fold_padding(Rewriter& rewriter, const Node& node) {
  const Node* pad = rewriter.producer<Pad>(node.input(kLayerData));
  if (!node.as<Conv>() || pad == nullptr || pad->as<Pad>()->mode != Pad::Mode::constant) return false;
  const Tensor filler =
      pad->input(2) == kNoValue ? Tensor(DataType::float32, {}) : rewriter.constant(pad->input(2));
  if (!filler || to_floats(filler)[0] != static_cast<float>(epilogue_of(node).levels.data_zero)) return false;
  if (rewriter.type(pad->inputs[0]).size() == 0) return false;

  Conv conv = *node.as<Conv>();
  const Pad::Amounts amounts = pad->as<Pad>()->resolve(rewriter.graph().operands(*pad));
  const WindowGeometry geometry = conv.geometry(rewriter.graph().operands(node));
  conv.window.auto_pad = AutoPad::none;
  conv.window.pads.clear();
  for (const auto& [added, own] :
       {std::pair{amounts.begin, geometry.pads_begin}, {amounts.end, geometry.pads_end}}) {
    if (added[0] != 0 || added[1] != 0) return false;
    for (std::size_t axis = 0; axis < own.size(); ++axis) {
      if (added[axis + 2] < 0) return false;
      conv.window.pads.push_back(own[axis] + added[axis + 2]);
    }
  }
  return rewriter.replace(node,
                          rewriter.add(node.name, conv, with_input(node.inputs, kLayerData, pad->inputs[0])));
}

}  // namespace boxkiln::passes
