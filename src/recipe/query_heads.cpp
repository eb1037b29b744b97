#include "recipe/query_heads.h"

#include <algorithm>

#include "base/fail.h"

namespace boxkiln {
namespace {

using Output = const NetworkOutput&;

/// Exports may add hidden states and every layer's results. The usual names then choose.
NetworkOutput take_preferring(NetworkOutputs& outputs, std::string_view role,
                              const NetworkOutputs::Test& test, std::initializer_list<std::string_view> names,
                              std::string_view hint) {
  const auto is_usual = [&](Output it) { return test(it) && std::ranges::count(names, it.name) > 0; };
  return outputs.take(role, std::ranges::any_of(outputs.rest(), is_usual) ? is_usual : test, hint);
}

BoxUnits units_of(const HeadSpec& head) {
  return head.unpadded ? BoxUnits::picture_fractions : BoxUnits::canvas_fractions;
}

}  // namespace

Queries take_queries(NetworkOutputs& outputs) {
  const NetworkOutput boxes = take_preferring(
      outputs, "boxes (BxNx4)",
      [](Output it) { return it.columns() == 4 && (!it.is_raw() || it.mentions("pred_boxes")); },
      {"pred_boxes", "dets"}, "box");
  const NetworkOutput logits = take_preferring(
      outputs, "class scores for each box",
      [&](Output it) { return it.rows() == boxes.rows() && is_floating(it.element); },
      {"logits", "pred_logits", "labels"}, "logit");
  logits.require_logits();
  return {boxes, logits};
}

Candidates detr_head(BoxWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head) {
  const auto [boxes, logits] = take_queries(outputs);
  if (logits.columns() < 2) fail_input("output '{}' has no column for \"no object\"", logits.name);
  const ValueId raw = nodes.cast(logits.value);
  Candidates found = nodes.best_class(nodes.keep_faults(nodes.softmax(raw), raw), 0, logits.columns() - 1);
  found.boxes = nodes.corners(nodes.cast(boxes.value));
  found.units = units_of(head);
  return found;
}

Candidates detr_sigmoid_head(BoxWriter& nodes, NetworkOutputs& outputs, const HeadSpec& head) {
  const auto [boxes, logits] = take_queries(outputs);
  const std::int64_t classes = logits.columns();
  const std::int64_t count = std::min(head.top_k > 0 ? head.top_k : logits.rows(), logits.rows() * classes);
  // TopK takes NaN for the largest value.
  const auto [scores, pairs] =
      nodes.top_k(nodes.reshape(nodes.sigmoid(nodes.cast(logits.value)), {0, -1}), count);
  const ValueId queries =
      nodes.reshape(nodes.apply(Function::div, {pairs, nodes.integer(classes)}), {0, 0, 1});
  const ValueId rows = nodes.pick(nodes.cast(boxes.value), nodes.expand(queries, {1, 1, 4}), 1);
  return {nodes.corners(rows), scores,
          nodes.cast(nodes.apply(Function::mod, {pairs, nodes.integer(classes)})), units_of(head), classes};
}

}  // namespace boxkiln
