#include "backend/modules.h"
#include "base/fail.h"
#include "boxkiln/image.h"
#include "check/benchmark.h"
#include "console.h"
#include "describe.h"
#include "engine/engine_state.h"
#include "engine/timing.h"
#include "input_files.h"
#include "json.h"
#include "model_options.h"
#include "profile.h"
#include "values.h"

namespace boxkiln::cli {
namespace {

constexpr int kMostRuns = 10'000'000;
constexpr double kLongestPauseMs = 60'000;

struct Figures {
  explicit Figures(const BenchResult& result)
      : median(percentile(result.milliseconds, 0.5)),
        p99(percentile(result.milliseconds, 0.99)),
        least(percentile(result.milliseconds, 0)),
        images_per_second(1000.0 * result.batch / median) {}

  double median;
  double p99;
  double least;
  double images_per_second;
};

double parse_pause(const std::string& value) {
  const double pause = parse_number(value);
  if (pause < 0 || pause > kLongestPauseMs)
    fail_input("expected 0 to {} milliseconds, got '{}'", kLongestPauseMs, value);
  return pause;
}

class Bench final : public Command {
 public:
  void declare(Arguments& arguments) override {
    model_.declare_model(arguments);
    arguments.option("--image", "FILE",
                     "Time from this picture's pixels to its boxes, instead of the bare network",
                     store_in(image_));
    arguments.option("--input", "NAME=FILE.npy...",
                     "Time the bare network on these arrays; one for each input", append_to(inputs_),
                     Arguments::Values::list);
    arguments.option("--runs", "N", "Timed runs, after warming up; about a second's worth by default",
                     [this](const std::string& value) { options_.runs = parse_count(value, kMostRuns); });
    arguments.option("--idle", "MS", "The pause before each idle run; 33 by default, and 0 for no such runs",
                     [this](const std::string& value) { options_.idle_milliseconds = parse_pause(value); });
    arguments.flag("--profile", profile_, "Show each step's time, tactic and distance from its roofline");
    arguments.option("--trace", "FILE.json", "Write the steps' times as a trace for Perfetto",
                     store_in(trace_));
    arguments.flag("--json", json_, "Print JSON, with median_ms, p99_ms, images_per_s and more");
    model_.declare_options(arguments);
    arguments.example("boxkiln bench yolox.engine --image bus.jpg --profile");
  }

  ExitStatus run() override {
    if (!image_.empty() && !inputs_.empty()) fail_input("give either --image or --input, not both");
    options_.profile = profile_ || !trace_.empty();
    options_.threads = model_.load().threads;
    const Engine engine = open();
    if (!inputs_.empty()) {
      InputFiles files = read_input_files(model_, engine, inputs_);
      refuse_overwriting(trace_, files.paths);
      options_.inputs = std::move(files.tensors);
    }
    const BenchResult result = image_.empty()
                                   ? bench_network(engine, options_)
                                   : bench_detector(engine, read_image(model_.locate(image_)), options_);
    if (!trace_.empty()) write_trace(trace_, result, title(engine, result));
    if (json_) {
      print_json(report(engine, result));
    } else {
      print_report(engine, result);
    }
    return kSuccess;
  }

 private:
  Engine open() {
    ModelSource source;
    opening_milliseconds_ = time_call([&] { source = model_.read(); });
    std::vector<std::string> inputs = source.files;
    if (!image_.empty()) inputs.push_back(model_.locate(image_));
    refuse_overwriting(trace_, inputs);
    // The driver's own start is not Boxkiln's time.
    open_backend(model_.load().device);
    std::shared_ptr<Engine> engine;
    opening_milliseconds_ += time_call([&] {
      engine = std::make_shared<Engine>(image_.empty() ? model_.open_network(std::move(source))
                                                       : model_.open_detector(std::move(source)));
    });
    return *engine;
  }

  std::string title(const Engine& engine, const BenchResult& result) const {
    return text("{}: {}, {}, batch {}, on {}", model_.model(), scope(),
                name_of(engine.state().running_precision()), result.batch, describe_device(engine));
  }

  void print_report(const Engine& engine, const BenchResult& result) const {
    if (profile_) print_profile(result);
    const Figures figures(result);
    print(title(engine, result));
    print(text("median {:.3f} ms, p99 {:.3f} ms, {:.1f} images/s over {} runs", figures.median, figures.p99,
               figures.images_per_second, result.milliseconds.size()));
    if (!result.idle_milliseconds.empty()) {
      print(
          text("after an idle pause of {} ms: median {:.3f} ms over {} runs, from host memory to host memory",
               options_.idle_milliseconds, percentile(result.idle_milliseconds, 0.5),
               result.idle_milliseconds.size()));
    }
    print(text("first result after {:.0f} ms; {} of device memory, of which {} is scratch",
               opening_milliseconds_ + result.first_milliseconds, describe_bytes(result.device_bytes),
               describe_bytes(result.scratch_bytes)));
  }

  std::string scope() const { return image_.empty() ? "network" : "pixels to boxes"; }

  Json report(const Engine& engine, const BenchResult& result) const {
    const Figures figures(result);
    Json json{{"model", model_.model()},
              {"device", engine.device()},
              {"device_name", engine.state().device().name},
              {"precision", name_of(engine.state().running_precision())},
              {"timed", scope()},
              {"batch", result.batch},
              {"runs", result.milliseconds.size()},
              {"median_ms", figures.median},
              {"p99_ms", figures.p99},
              {"min_ms", figures.least},
              {"images_per_s", figures.images_per_second},
              {"first_result_ms", opening_milliseconds_ + result.first_milliseconds},
              {"device_bytes", result.device_bytes},
              {"workspace_bytes", result.scratch_bytes}};
    if (!result.idle_milliseconds.empty()) {
      json["idle_pause_ms"] = options_.idle_milliseconds;
      json["idle_runs"] = result.idle_milliseconds.size();
      json["idle_median_ms"] = percentile(result.idle_milliseconds, 0.5);
    }
    if (profile_) add_profile(result, json);
    return json;
  }

  ModelOptions model_;
  BenchOptions options_;
  std::string image_;
  std::vector<std::string> inputs_;
  std::string trace_;
  bool profile_ = false;
  bool json_ = false;
  double opening_milliseconds_ = 0;
};

}  // namespace

CommandEntry bench_command() {
  return {"bench", "Time a model", std::make_unique<Bench>()};
}

}  // namespace boxkiln::cli
