#include "check/compare_boxes.h"

#include <algorithm>
#include <cmath>

namespace boxkiln {
namespace {

using Verdict = BoxComparison::Verdict;

constexpr float kRivalIou = 0.3F;
/// Boxes with almost no area have no useful IoU.
constexpr float kSamePixels = 0.1F;

float overlap(const Box& a, const Box& b) {
  const float apart =
      std::max({std::abs(a.x1 - b.x1), std::abs(a.y1 - b.y1), std::abs(a.x2 - b.x2), std::abs(a.y2 - b.y2)});
  return apart <= kSamePixels ? 1 : intersection_over_union(a, b);
}

/// Gives each reference box that is still alone the best of the `spare` ones that earns the verdict.
void pair_up(std::vector<BoxComparison>& boxes, std::vector<Detection>& spare, Verdict verdict,
             BoxTolerance tolerance) {
  for (BoxComparison& box : boxes) {
    if (box.engine || !box.reference || spare.empty()) continue;
    const Detection& wanted = *box.reference;
    const auto fit = [&](const Detection& found) {
      const bool alike = std::abs(found.score - wanted.score) <= tolerance.score_margin &&
                         (verdict == Verdict::near_tie || found.class_id == wanted.class_id);
      return alike ? overlap(found.box, wanted.box) : 0;
    };
    const auto best = std::ranges::max_element(spare, {}, fit);
    if (!(fit(*best) >= (verdict == Verdict::same ? tolerance.least_iou : kRivalIou))) continue;
    box.engine = *best;
    box.verdict = verdict;
    spare.erase(best);
  }
}

}  // namespace

std::vector<BoxComparison> compare_boxes(std::span<const Detection> reference,
                                         std::span<const Detection> engine, float score_threshold,
                                         BoxTolerance tolerance) {
  std::vector<BoxComparison> boxes;
  for (const Detection& detection : reference) boxes.push_back({detection});
  std::vector<Detection> spare(engine.begin(), engine.end());
  pair_up(boxes, spare, Verdict::same, tolerance);
  pair_up(boxes, spare, Verdict::near_tie, tolerance);
  for (const Detection& detection : spare) boxes.push_back({std::nullopt, detection});

  const auto is_marginal = [&](const std::optional<Detection>& side) {
    return !side || side->score <= score_threshold + tolerance.score_margin;
  };
  for (BoxComparison& box : boxes) {
    if (box.verdict != Verdict::same && is_marginal(box.reference) && is_marginal(box.engine))
      box.verdict = Verdict::near_threshold;
  }
  return boxes;
}

}  // namespace boxkiln
