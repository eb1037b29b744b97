#pragma once

#include "boxkiln/engine.h"
#include "check/roofline.h"

namespace boxkiln {

struct BenchOptions {
  int runs = 0;  ///< 0 takes about a second's worth.
  bool profile = false;
  int threads = 0;  ///< The engine's, for the peak rates of a CPU.
  /// The pause before each idle run: by default a camera's, at 30 frames a second. 0 makes no such runs.
  double idle_milliseconds = 33;
  std::vector<Tensor> inputs;  ///< For the bare network. If empty, they are made up.
};

struct TimedStep {
  StepInfo info;
  double milliseconds = 0;
  std::optional<Floor> floor;
};

struct BenchResult {
  std::int64_t batch = 1;
  std::vector<double> milliseconds;  ///< Of each run, after warming up.
  /// Of single runs after a pause, from host memory to host memory by the wall clock.
  std::vector<double> idle_milliseconds;
  /// Planning and the first run.
  double first_milliseconds = 0;
  /// What the process holds on the device, and the part of it that is scratch space.
  std::size_t device_bytes = 0;
  std::size_t scratch_bytes = 0;
  // Only when profiling.
  std::vector<TimedStep> steps;
  std::optional<PeakRates> peaks;
};

/// The bare network, with its data left on the device.
BenchResult bench_network(const Engine& engine, const BenchOptions& options);

/// From pixels in host memory to boxes in host memory, by the wall clock, with the engine's recipe.
/// The picture fills the engine's batch.
BenchResult bench_detector(const Engine& engine, const ImageView& image, const BenchOptions& options);

}  // namespace boxkiln
