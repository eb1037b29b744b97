#include "build/int8/fit_steps.h"

namespace boxkiln::int8 {
namespace {

using Tie = std::vector<WeighedChannel>;
using Steps = std::vector<float>;

/// Which of a channel's halves count.
struct Part {
  std::size_t first;
  std::size_t count;

  std::span<const Spread> of(const WeighedChannel& member) const {
    return std::span(member.channel->halves).subspan(first, count);
  }
};
constexpr Part kWhole{0, 2};
constexpr std::array kHalves{Part{0, 1}, Part{1, 1}};

/// Draws each step that is below some quantile of them all towards it. A channel's own range serves it best
/// on the pictures that were seen; a common one is safer for a channel that seldom fires, and for the
/// weights.
struct Pull {
  float quantile;
  float strength;
};
/// From one step for all, to each its own.
constexpr std::array kPulls{Pull{1, 1},    Pull{1, 0.5F},    Pull{0.9F, 1}, Pull{0.9F, 0.5F},
                            Pull{0.5F, 1}, Pull{0.5F, 0.5F}, Pull{0.1F, 1}};
/// Room for what other pictures may bring.
constexpr std::array kHeadrooms{1.0F, 1.15F, 1.3F, 1.5F, 1.75F, 2.0F};
/// For activations such as SiLU, which reach only a little below 0.
constexpr std::array kZeroPoints{2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96};
/// A range is tried at each of these shares of the last one, down to a fifth of what covers everything.
constexpr float kShrink = 0.9F;
constexpr int kShrinks = 15;
/// A channel with a smaller step than this share of the largest counts as silent.
constexpr float kSilence = 1e-4F;
constexpr float kLeastStep = 1e-20F;

float covering_step(const Tie& tie, Part part, Levels levels) {
  float step = 0;
  for (const WeighedChannel& member : tie) {
    for (const Spread& spread : part.of(member)) step = std::max(step, spread.covering_step(levels));
  }
  return step;
}

double noise_of(const Tie& tie, Part part, Levels levels, float step) {
  double noise = 0;
  for (const WeighedChannel& member : tie) {
    for (const Spread& spread : part.of(member))
      noise += spread.squared_error(levels, step) * member.gain / member.channel->count();
  }
  return noise;
}

/// The first of the choices with the least cost.
template <class Choices, class Cost>
auto cheapest(const Choices& choices, const Cost& cost) {
  std::vector<double> costs;
  for (const auto& choice : choices) costs.push_back(cost(choice));
  return choices[std::ranges::min_element(costs) - costs.begin()];
}

Levels choose_levels(const StepProblem& problem) {
  const auto is_signed = [](const WeighedChannel& member) {
    return std::ranges::any_of(member.channel->halves, &Spread::has_negatives);
  };
  if (std::ranges::none_of(problem.ties, [&](const Tie& tie) { return std::ranges::any_of(tie, is_signed); }))
    return {DataType::uint8, 0};
  std::vector<Levels> choices{{DataType::int8, 0}};
  if (problem.is_padded) return choices[0];
  for (const int zero : kZeroPoints) choices.push_back({DataType::uint8, zero});
  return cheapest(choices, [&](Levels levels) {
    double noise = 0;
    for (const Tie& tie : problem.ties)
      noise += noise_of(tie, kWhole, levels, covering_step(tie, kWhole, levels));
    return noise;
  });
}

/// Each tie's best trade of rounding against clipping, on one part of the pictures.
Steps own_steps(const StepProblem& problem, Part part, Levels levels) {
  Steps steps;
  for (const Tie& tie : problem.ties) {
    Steps choices{covering_step(tie, part, levels)};
    while (choices.size() <= kShrinks) choices.push_back(choices.back() * kShrink);
    steps.push_back(cheapest(choices, [&](float step) { return noise_of(tie, part, levels, step); }));
  }
  return steps;
}

/// Silent channels tell nothing of their range, and get the common one.
Steps widened(Steps steps, Pull pull, float headroom) {
  const float silence = std::ranges::max(steps) * kSilence;
  Steps heard = steps;
  std::erase_if(heard, [&](float step) { return step < silence; });
  std::ranges::sort(heard);
  const float common = heard[std::lround(pull.quantile * static_cast<float>(heard.size() - 1))];
  for (float& step : steps) {
    if (step <= silence || (step < common && pull.strength == 1)) step = common;
    if (step < common) step *= std::pow(common / step, pull.strength);
    step = std::max(step * headroom, kLeastStep);
  }
  return steps;
}

}  // namespace

std::optional<FittedSteps> fit_steps(const StepProblem& problem) {
  const Levels levels = choose_levels(problem);
  const Steps whole = own_steps(problem, kWhole, levels);
  if (std::ranges::max(whole) == 0) return std::nullopt;
  const std::array halves{own_steps(problem, kHalves[0], levels), own_steps(problem, kHalves[1], levels)};
  // One picture that is far louder than the rest would rule a sum, and have every channel make room for it.
  // So the halves count by their geometric mean.
  const auto unseen_noise = [&](Pull pull, float headroom) {
    std::array<double, 2> noises{};
    for (std::size_t half = 0; half < 2; ++half) {
      const Steps steps = widened(halves.at(half), pull, headroom);
      for (std::size_t tie = 0; tie < steps.size(); ++tie)
        noises.at(half) += noise_of(problem.ties[tie], kHalves.at(1 - half), levels, steps[tie]);
    }
    return 2 * std::sqrt(noises[0] * noises[1]);
  };
  const auto best_headroom = [&](Pull pull) {
    return cheapest(kHeadrooms, [&](float headroom) { return unseen_noise(pull, headroom); });
  };
  const Pull pull = cheapest(kPulls, [&](Pull choice) {
    return unseen_noise(choice, best_headroom(choice)) + problem.weight_noise(widened(whole, choice, 1));
  });
  return FittedSteps{levels, widened(whole, pull, best_headroom(pull))};
}

}  // namespace boxkiln::int8
