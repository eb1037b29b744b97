#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

namespace boxkiln {

/// The milliseconds that a call takes, by the wall clock.
template <class Action>
double time_call(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

template <class Action>
std::vector<double> time_calls(int repeats, const Action& action) {
  std::vector<double> milliseconds;
  for (int repeat = 0; repeat < repeats; ++repeat) milliseconds.push_back(time_call(action));
  return milliseconds;
}

/// The least sample that `fraction` of the samples do not exceed; 0 if there are none.
inline double percentile(std::vector<double> samples, double fraction) {
  if (samples.empty()) return 0;
  std::ranges::sort(samples);
  const auto rank = static_cast<std::size_t>(std::ceil(fraction * static_cast<double>(samples.size())));
  return samples[std::clamp<std::size_t>(rank, 1, samples.size()) - 1];
}

}  // namespace boxkiln
