#include "build/int8/agreement.h"

#include <algorithm>
#include <cmath>

#include "check/evaluate.h"
#include "recipe/spec.h"

namespace boxkiln::int8 {
namespace {

/// IoU is 0 for a box with no area, even against itself.
float likeness(const Box& a, const Box& b) {
  const bool is_same = a.x1 == b.x1 && a.y1 == b.y1 && a.x2 == b.x2 && a.y2 == b.y2;
  return is_same ? 1 : intersection_over_union(a, b);
}

}  // namespace

Agreement::Agreement(const Recipe& recipe) : recipe_(recipe) {
  // Clustering makes other boxes at another threshold, so it is left as it is.
  const SelectSpec& select = spec_of(recipe).select;
  if (select.clusters()) return;
  threshold_ = std::ranges::min(select.thresholds());
  recipe_ = recipe_for_scoring(recipe, {.score = threshold_ / 4});
}

bool Agreement::shows_any(std::span<const Detection> found) const {
  return !found.empty() && found[0].score > threshold_;
}

std::int64_t Agreement::credit(std::span<const Detection> boxes, std::span<const Detection> others) {
  std::int64_t counted = 0;
  for (const Detection& box : boxes.first(std::min(boxes.size(), kMostScoredBoxes))) {
    if (box.score <= threshold_ / 2) break;
    const float score = std::min(box.score, 1.0F);
    float best = 0;
    for (const Detection& other : others) {
      if (other.class_id == box.class_id)
        best = std::max(best,
                        likeness(box.box, other.box) * (1 - std::abs(score - std::min(other.score, 1.0F))));
    }
    const double weight = score - threshold_ / 2;
    earned_ += weight * best;
    weight_ += weight;
    ++counted;
  }
  return counted;
}

void Agreement::add(std::span<const Detection> reference, std::span<const Detection> found) {
  boxes_ += credit(reference, found);
  credit(found, reference);
}

}  // namespace boxkiln::int8
