#include "check/benchmark.h"

#include <numeric>
#include <thread>

#include "base/fail.h"
#include "check/samples.h"
#include "detect/detector_access.h"
#include "engine/engine_state.h"
#include "engine/timing.h"

namespace boxkiln {
namespace {

constexpr double kWarmUpMs = 200;
constexpr double kMeasureMs = 1000;
constexpr int kFewestRuns = 10;
constexpr int kMostRuns = 2000;
constexpr int kMostProfileRuns = 50;
constexpr double kAllIdleRunsMs = 500;
constexpr double kFewestIdleRuns = 3;
constexpr double kMostIdleRuns = 15;

/// Warms up in doubling rounds, which also shows how many runs fit in the time.
std::vector<double> measure(const std::function<std::vector<double>(int)>& time, int runs) {
  double spent = 0;
  double typical = 0;
  for (int round = 2; spent < kWarmUpMs && round < kMostRuns; round *= 2) {
    const std::vector<double> samples = time(round);
    spent += std::accumulate(samples.begin(), samples.end(), 0.0);
    typical = percentile(samples, 0.5);
  }
  const double fitting = kMeasureMs / std::max(typical, kMeasureMs / kMostRuns);
  return time(runs > 0 ? runs : std::max(static_cast<int>(fitting), kFewestRuns));
}

std::vector<double> measure_idle(const std::function<void()>& run, double typical, double pause) {
  const double runs = std::clamp(kAllIdleRunsMs / (pause + typical), kFewestIdleRuns, kMostIdleRuns);
  std::vector<double> milliseconds;
  while (pause > 0 && std::ssize(milliseconds) < static_cast<int>(runs)) {
    std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(pause));
    milliseconds.push_back(time_call(run));
  }
  return milliseconds;
}

/// Adds what follows the timed runs. `run` goes from host memory to host memory, with `runner`.
void complete(BenchResult& result, const EngineState& engine, const Program& program, Runner& runner,
              const std::function<void()>& run, const BenchOptions& options) {
  result.idle_milliseconds =
      measure_idle(run, percentile(result.milliseconds, 0.5), options.idle_milliseconds);
  // A run frees what timing took.
  run();
  result.device_bytes = engine.backend().allocated_bytes();
  result.scratch_bytes = program.scratch_bytes();
  if (!options.profile) return;
  // The pauses have let the clocks drop.
  const int repeats = std::min<int>(result.milliseconds.size(), kMostProfileRuns);
  runner.time(repeats);
  const std::vector<double> milliseconds = runner.profile(repeats);
  result.peaks = engine.backend().peak_rates(options.threads);
  for (const StepInfo& step : program.steps()) {
    result.steps.push_back({step, milliseconds.at(result.steps.size()),
                            result.peaks ? floor_of(step, *result.peaks) : std::nullopt});
  }
}

/// Inputs that the user gives may hold another batch than the engine was tuned for.
std::int64_t batch_of(const Engine& engine, const std::vector<Tensor>& inputs) {
  const std::int64_t tuned = engine.state().batch();
  const bool leads = !inputs.empty() && inputs[0].shape().size() > 1 && engine.inputs()[0].shape[0] == tuned;
  return leads ? inputs[0].shape()[0] : tuned;
}

}  // namespace

BenchResult bench_network(const Engine& engine, const BenchOptions& options) {
  const std::vector<Tensor> inputs = options.inputs.empty() ? sample_inputs(engine) : options.inputs;
  std::shared_ptr<const Program> program;
  std::unique_ptr<Runner> runner;
  const auto run = [&] { with_subject(engine.state().name(), [&] { runner->run(inputs); }); };
  BenchResult result{batch_of(engine, inputs)};
  result.first_milliseconds = time_call([&] {
    program = engine.state().network(shapes_of(inputs));
    runner = program->make_runner();
    run();
  });
  result.milliseconds = measure([&](int runs) { return runner->time(runs); }, options.runs);
  complete(result, engine.state(), *program, *runner, run, options);
  return result;
}

BenchResult bench_detector(const Engine& engine, const ImageView& image, const BenchOptions& options) {
  const std::vector<ImageView> images(engine.state().batch(), image);
  std::unique_ptr<Detector> detector;
  const auto detect = [&] { detector->detect(images); };
  BenchResult result{std::ssize(images)};
  result.first_milliseconds = time_call([&] {
    detector = std::make_unique<Detector>(engine);
    detect();
  });
  result.milliseconds = measure([&](int runs) { return time_calls(runs, detect); }, options.runs);
  complete(result, engine.state(), DetectorAccess::program(*detector), DetectorAccess::runner(*detector),
           detect, options);
  return result;
}

}  // namespace boxkiln
