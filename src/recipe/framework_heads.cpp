#include "recipe/framework_heads.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "graph/ops/movement.h"

namespace boxkiln {
namespace {

using Output = const NetworkOutput&;

}  // namespace

Candidates torchvision_head(BoxWriter& nodes, NetworkOutputs& outputs) {
  const NetworkOutput labels = outputs.take(
      "a label for each box", [](Output it) { return !is_floating(it.element) && it.outline.size() < 2; },
      "label");
  // Masks and key points have more axes, or else come later.
  std::vector<NetworkOutput> rest =
      outputs.take_all([](Output it) { return is_floating(it.element) && it.outline.size() < 3; });
  if (rest.size() < 2) fail_input("it needs boxes (Nx4) and a score for each");
  const auto holds_scores = [](Output it) {
    return it.outline.empty() ? it.mentions("score") : it.outline.size() == 1;
  };
  if (holds_scores(rest[0])) std::swap(rest[0], rest[1]);
  const std::vector<ValueId> corners = nodes.split(nodes.cast(rest[0].value), {4});
  return {nodes.reshape(corners[0], {1, -1, 4}), nodes.reshape(nodes.cast(rest[1].value), {1, -1}),
          nodes.reshape(nodes.cast(labels.value), {1, -1})};
}

Candidates tensorflow_head(BoxWriter& nodes, NetworkOutputs& outputs) {
  const auto take = [&](std::string_view word) {
    const auto is_named = [&](Output it) {
      return it.mentions(word) && !it.mentions("raw") && !it.mentions("multiclass");
    };
    return outputs.take(text("'{}' in its name", word), is_named);
  };
  const NetworkOutput count = take("num");
  const NetworkOutput scores = take("scores");
  Candidates found{nodes.reorder(nodes.cast(take("boxes").value), {1, 0, 3, 2}), nodes.cast(scores.value),
                   nodes.cast(take("classes").value), BoxUnits::canvas_fractions};
  if (scores.shape.size() == 2) {
    std::vector<float> places(scores.shape[1]);
    std::iota(places.begin(), places.end(), 0.0F);
    const ValueId counts = nodes.apply(Function::less, {nodes.constant({std::ssize(places)}, places),
                                                        nodes.reshape(nodes.cast(count.value), {-1, 1})});
    found.scores = nodes.where(counts, found.scores, nodes.scalar(0));
    return found;
  }
  const ValueId end = nodes.reshape(nodes.cast(count.value, DataType::int64), {1});
  for (ValueId* value : {&found.boxes, &found.scores, &found.classes})
    *value = nodes.node(Slice(), {*value, nodes.integers({0}), end, nodes.integers({1})});
  return found;
}

}  // namespace boxkiln
