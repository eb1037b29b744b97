#include "check/average_precision.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace boxkiln {
namespace {

constexpr int kLevels = 10;
constexpr int kLevelOf75 = 5;
constexpr int kRecalls = 101;
constexpr std::size_t kMostOfAClass = 100;

/// An area on a boundary belongs to both sides.
struct SizeRange {
  double least;
  double most;

  bool holds(double area) const { return area >= least && area <= most; }
};
constexpr double kAnyArea = std::numeric_limits<double>::infinity();
constexpr std::array<SizeRange, 4> kSizeRanges{
    {{0, kAnyArea}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, kAnyArea}}};

// An overlap or a recall can land exactly on one of these, so they are rounded as COCO's own tool has them.
double least_overlap(int level) {
  return level + 1 == kLevels ? 0.95 : 0.5 + level * ((0.95 - 0.5) / (kLevels - 1));
}
double least_recall(int step) {
  return step * (1.0 / (kRecalls - 1));
}

double area_of(const Extent& extent) {
  return extent.width * extent.height;
}

/// IoU, or for a crowd the share of the detection that lies in it.
double overlap(const Extent& found, const TrueBox& truth) {
  const Extent& wanted = truth.extent;
  const double width = std::min(found.x + found.width, wanted.x + wanted.width) - std::max(found.x, wanted.x);
  const double height =
      std::min(found.y + found.height, wanted.y + wanted.height) - std::max(found.y, wanted.y);
  if (width <= 0 || height <= 0) return 0;
  const double shared = width * height;
  return shared / (truth.is_crowd ? area_of(found) : area_of(found) + area_of(wanted) - shared);
}

/// Hands out one class's true boxes in one picture, for one range of sizes and one IoU.
class Matcher {
 public:
  Matcher(std::span<const TrueBox> truth, SizeRange sizes, double least)
      : truth_(truth), sizes_(sizes), least_(least), taken_(truth.size(), false) {}

  static bool counts(const TrueBox& box, SizeRange sizes) { return !box.is_crowd && sizes.holds(box.area); }

  /// Takes the free box with the most overlap, among those that count or among the others.
  bool take(std::span<const double> overlaps, bool counting) {
    std::optional<std::size_t> best;
    for (std::size_t index = 0; index < truth_.size(); ++index) {
      if (overlaps[index] >= (best ? overlaps[*best] : least_) && !taken_[index] &&
          counts(truth_[index], sizes_) == counting)
        best = index;
    }
    if (best) taken_[*best] = !truth_[*best].is_crowd;
    return best.has_value();
  }

 private:
  std::span<const TrueBox> truth_;
  SizeRange sizes_;
  double least_;
  std::vector<bool> taken_;
};

std::optional<ApFigures> mean_of(const std::map<int, ApFigures>& classes) {
  if (classes.empty()) return std::nullopt;
  ApFigures sum;
  for (const auto& [id, figures] : classes)
    sum = {sum.ap + figures.ap, sum.ap50 + figures.ap50, sum.ap75 + figures.ap75};
  const auto count = static_cast<double>(classes.size());
  return ApFigures{sum.ap / count, sum.ap50 / count, sum.ap75 / count};
}

}  // namespace

Extent extent_of(const Box& box) {
  return {box.x1, box.y1, double{box.x2} - box.x1, double{box.y2} - box.y1};
}

TrueBox as_truth(const Detection& detection) {
  const Extent extent = extent_of(detection.box);
  return {detection.class_id, extent, area_of(extent)};
}

void AveragePrecision::Tally::add(std::span<const TrueBox> truth, std::span<const Detection> ranked) {
  const std::size_t first = outcomes.size();
  std::vector<double> overlaps;
  for (const Detection& detection : ranked) {
    outcomes.push_back({detection.score});
    for (const TrueBox& box : truth) overlaps.push_back(overlap(extent_of(detection.box), box));
  }
  for (std::size_t size = 0; size < kSizes; ++size) {
    const SizeRange sizes = kSizeRanges.at(size);
    wanted.at(size) +=
        std::ranges::count_if(truth, [&](const TrueBox& box) { return Matcher::counts(box, sizes); });
    for (int level = 0; level < kLevels; ++level) {
      Matcher matcher(truth, sizes, least_overlap(level));
      for (std::size_t index = 0; index < ranked.size(); ++index) {
        const auto row = std::span(overlaps).subspan(index * truth.size(), truth.size());
        Outcome& outcome = outcomes[first + index];
        if (matcher.take(row, true)) {
          outcome.right.at(size) |= 1U << level;
        } else if (!matcher.take(row, false) && sizes.holds(area_of(extent_of(ranked[index].box)))) {
          outcome.wrong.at(size) |= 1U << level;
        }
      }
    }
  }
}

double AveragePrecision::Tally::precision(std::size_t size, int level) const {
  std::vector<double> at_each_find;
  double judged = 0;
  for (const Outcome& outcome : outcomes) {
    const bool is_right = (outcome.right.at(size) >> level & 1U) != 0;
    if (is_right || (outcome.wrong.at(size) >> level & 1U) != 0) ++judged;
    if (is_right) at_each_find.push_back(static_cast<double>(at_each_find.size() + 1) / judged);
  }
  // A recall is credited with the best precision at it or at any higher one.
  std::partial_sum(at_each_find.rbegin(), at_each_find.rend(), at_each_find.rbegin(),
                   [](double a, double b) { return std::max(a, b); });
  const auto recall_at = [&](std::size_t find) {
    return static_cast<double>(find + 1) / static_cast<double>(wanted.at(size));
  };
  double sum = 0;
  std::size_t find = 0;
  for (int step = 0; step < kRecalls; ++step) {
    while (find < at_each_find.size() && recall_at(find) < least_recall(step)) ++find;
    if (find < at_each_find.size()) sum += at_each_find[find];
  }
  return sum / kRecalls;
}

void AveragePrecision::add(std::span<const TrueBox> truth, std::span<const Detection> found) {
  std::map<int, std::pair<std::vector<TrueBox>, std::vector<Detection>>> classes;
  for (const TrueBox& box : truth) classes[box.class_id].first.push_back(box);
  for (const Detection& detection : found) classes[detection.class_id].second.push_back(detection);
  for (auto& [id, boxes] : classes) {
    auto& [wanted, ranked] = boxes;
    std::ranges::stable_sort(ranked, std::greater{}, &Detection::score);
    ranked.resize(std::min(ranked.size(), kMostOfAClass));
    tallies_[id].add(wanted, ranked);
  }
}

ApReport AveragePrecision::report() const {
  std::array<std::map<int, ApFigures>, kSizes> by_size;
  for (const auto& [id, unranked] : tallies_) {
    Tally tally = unranked;
    std::ranges::stable_sort(tally.outcomes, std::greater{}, &Outcome::score);
    for (std::size_t size = 0; size < kSizes; ++size) {
      if (tally.wanted.at(size) == 0) continue;
      std::array<double, kLevels> levels{};
      for (int level = 0; level < kLevels; ++level) levels.at(level) = tally.precision(size, level);
      by_size.at(size)[id] = {std::accumulate(levels.begin(), levels.end(), 0.0) / kLevels, levels[0],
                              levels[kLevelOf75]};
    }
  }
  return {mean_of(by_size[0]), mean_of(by_size[1]), mean_of(by_size[2]), mean_of(by_size[3]), by_size[0]};
}

}  // namespace boxkiln
