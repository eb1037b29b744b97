#pragma once

#include <functional>
#include <optional>

#include "build/int8/spread.h"

namespace boxkiln::int8 {

/// A channel, and the noise that comes of a mean squared error of 1 in it.
struct WeighedChannel {
  const Channel* channel = nullptr;
  double gain = 0;
};

/// What decides the levels and steps of one family of tensors.
struct StepProblem {
  /// For each step, the channels that take it.
  std::vector<std::vector<WeighedChannel>> ties;
  /// The noise that comes of rounding the readers' weights, once they have taken in the steps.
  std::function<double(std::span<const float> steps)> weight_noise;
  /// Padding is fastest when the zero point is 0.
  bool is_padded = false;
};

struct FittedSteps {
  Levels levels;
  std::vector<float> steps;
};

/// Those with the least noise on pictures that they were not taken from. Empty if every value was 0.
std::optional<FittedSteps> fit_steps(const StepProblem& problem);

}  // namespace boxkiln::int8
