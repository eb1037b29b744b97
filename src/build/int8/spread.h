#pragma once

#include <array>
#include <span>

#include "graph/ops/levels.h"

namespace boxkiln::int8 {

/// How the values of one channel are spread, in the same few bytes however many there are.
class Spread {
 public:
  /// Throws unless all are finite.
  void add(std::span<const float> values);

  double count() const { return count_; }
  double sum() const { return sum_; }
  double squares() const { return squares_; }
  bool has_negatives() const { return sides_[kBelow].largest > 0; }
  /// The least step at which nothing is clipped. 0 if all the values are.
  float covering_step(Levels levels) const;
  /// What rounding and clipping would do to the values, summed over them.
  double squared_error(Levels levels, float step) const;

 private:
  static constexpr int kBins = 32;
  enum { kAbove, kBelow };

  /// A histogram of the magnitudes on one side of zero, whose bins double in width as larger ones come.
  struct Side {
    void reach(float magnitude);
    double squares_beyond(float limit) const;

    float largest = 0;
    float width = 0;
    std::array<std::int64_t, kBins> counts{};
  };

  std::array<Side, 2> sides_;
  double count_ = 0;
  double zeros_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

/// Pictures go to the two halves in turn, so that a range taken from one can be tried on the other.
struct Channel {
  double count() const { return halves[0].count() + halves[1].count(); }
  double mean() const { return (halves[0].sum() + halves[1].sum()) / count(); }
  double variance() const {
    return std::max((halves[0].squares() + halves[1].squares()) / count() - mean() * mean(), 0.0);
  }

  std::array<Spread, 2> halves;
};

}  // namespace boxkiln::int8
