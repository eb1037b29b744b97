#pragma once

#include <span>

#include "boxkiln/detection.h"
#include "boxkiln/recipe.h"

namespace boxkiln::int8 {

/// How closely two detectors agree, from 0 to 1. Each box of either earns its IoU with the best box of the
/// same class on the other side, times 1 less the difference of their scores. This is a weighted mean.
class Agreement {
 public:
  /// A box weighs what it scores above half of the recipe's threshold, so many count but guesses hardly do.
  explicit Agreement(const Recipe& recipe);

  /// What both should run with: its threshold is lower still, so that a box that slips is found again.
  const Recipe& recipe() const { return recipe_; }
  /// Whether the original recipe would have shown any of these.
  bool shows_any(std::span<const Detection> found) const;

  /// One picture's boxes, best first.
  void add(std::span<const Detection> reference, std::span<const Detection> found);
  double value() const { return weight_ > 0 ? earned_ / weight_ : 1; }
  /// How many of the reference's have counted.
  std::int64_t boxes() const { return boxes_; }

 private:
  std::int64_t credit(std::span<const Detection> boxes, std::span<const Detection> others);

  Recipe recipe_;
  float threshold_ = 0;
  double earned_ = 0;
  double weight_ = 0;
  std::int64_t boxes_ = 0;
};

}  // namespace boxkiln::int8
