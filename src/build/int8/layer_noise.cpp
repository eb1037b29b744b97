#include "build/int8/layer_noise.h"

#include <numeric>

namespace boxkiln::int8 {
namespace {

/// Filters far quieter than the mean are as good as dead, and must not decide the steps.
constexpr double kQuietShare = 0.02;

}  // namespace

LayerNoise::LayerNoise(FilterBank bank, std::span<const Channel> data)
    : bank_(std::move(bank)), gains_(data.size()) {
  for (const Channel& channel : data) variances_.push_back(channel.variance());
  std::vector<float> powers;
  std::vector<double> signals(bank_.filters);
  for (std::int64_t filter = 0; filter < bank_.filters; ++filter) {
    const std::int64_t first = bank_.first_channel(filter);
    for (std::int64_t channel = 0; channel < bank_.depth; ++channel) {
      float& peak = peaks_.emplace_back();
      float& power = powers.emplace_back();
      for (const float weight : bank_.kernel(filter, channel)) {
        peak = std::max(peak, std::abs(weight));
        power += weight * weight;
      }
      signals[filter] += power * variances_[first + channel];
    }
  }
  const auto filters = static_cast<double>(bank_.filters);
  const double quiet = kQuietShare * std::accumulate(signals.begin(), signals.end(), 0.0) / filters;
  for (std::int64_t filter = 0; filter < bank_.filters; ++filter) {
    shares_.push_back(quiet > 0 ? 1 / ((signals[filter] + quiet) * filters) : 0);
    const std::int64_t first = bank_.first_channel(filter);
    for (std::int64_t channel = 0; channel < bank_.depth; ++channel)
      gains_[first + channel] += powers[filter * bank_.depth + channel] * shares_[filter];
  }
}

double LayerNoise::of_weights(std::span<const float> steps) const {
  // The bias makes up for what the errors do to the means, so only the variances count.
  std::vector<double> level_variances(bank_.groups);
  for (std::size_t channel = 0; channel < steps.size(); ++channel)
    level_variances[channel / bank_.depth] += variances_[channel] / steps[channel] / steps[channel];
  double noise = 0;
  for (std::int64_t filter = 0; filter < bank_.filters; ++filter) {
    const std::int64_t first = bank_.first_channel(filter);
    float peak = 0;
    for (std::int64_t channel = 0; channel < bank_.depth; ++channel)
      peak = std::max(peak, peaks_[filter * bank_.depth + channel] * steps[first + channel]);
    const double scale = double{peak} / INT8_MAX;
    noise += scale * scale / 12 * static_cast<double>(bank_.taps) * level_variances[first / bank_.depth] *
             shares_[filter];
  }
  return noise;
}

}  // namespace boxkiln::int8
