#include "build/int8/agreement.h"

#include <algorithm>
#include <cmath>

#include "check/evaluate.h"
#include "recipe/spec.h"

namespace boxkiln::int8 {
namespace {

/// A box with no area overlaps nothing, not even itself, so it cannot count.
bool has_area(const Detection& detection) {
  return detection.box.x2 > detection.box.x1 && detection.box.y2 > detection.box.y1;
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
  return std::ranges::any_of(found,
                             [&](const Detection& box) { return box.score > threshold_ && has_area(box); });
}

std::int64_t Agreement::credit(std::span<const Detection> boxes, std::span<const Detection> others) {
  std::int64_t counted = 0;
  for (const Detection& box : boxes) {
    if (box.score <= threshold_ / 2 || counted == kMostScoredBoxes) break;
    if (!has_area(box)) continue;
    const float score = std::min(box.score, 1.0F);
    float best = 0;
    for (const Detection& other : others) {
      if (other.class_id == box.class_id)
        best = std::max(best, intersection_over_union(box.box, other.box) *
                                  (1 - std::abs(score - std::min(other.score, 1.0F))));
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
