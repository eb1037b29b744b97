#include <chrono>

#include "base/text.h"
#include "check/samples.h"
#include "console.h"
#include "describe.h"
#include "engine/engine_state.h"
#include "engine/int8_share.h"
#include "int8_report.h"
#include "kept_in_fp32.h"
#include "model_options.h"

namespace boxkiln::cli {
namespace {

constexpr std::size_t kNamesShown = 3;

class Build final : public Command {
 public:
  void declare(Arguments& arguments) override {
    model_.declare_model(arguments);
    arguments.option("-o,--output", "ENGINE", "The engine file to write (required)", store_in(output_),
                     Arguments::Values::required);
    arguments.flag("--force", force_,
                   "Build even if the engine is up to date, and replace a file that is not one");
    model_.declare_options(arguments);
    arguments.example("boxkiln build yolox_nano.onnx -o yolox.engine --recipe yolox --precision fp16");
    arguments.example("boxkiln build yolox_nano.onnx -o yolox.engine --precision int8 --calibrate pictures/");
  }

  ExitStatus run() override {
    const auto start = std::chrono::steady_clock::now();
    ModelSource source = model_.read();
    const BuildOptions options = model_.build_for(source);
    LoadOptions load = model_.load();
    load.progress = show_progress;
    const auto [engine, written] = build_engine(std::move(source), output_, options, load,
                                                force_ ? Overwrite::always : Overwrite::stale_engine);
    if (!written) {
      print(text("{} is up to date: skipped, as the model and options are the same", output_));
      return kSuccess;
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    print(text("built {} in {:.1f} s: {}, planned for {}", output_, elapsed.count(),
               name_of(engine.precision()), describe_device(engine)));
    const auto shapes = engine.state().tuned_shapes();
    if (shapes) print(describe(*engine.state().network(*shapes)));
    if (shapes || engine.precision() == Precision::int8) {
      const std::string int8 =
          describe_int8(engine, int8_share(engine.state(), sample_shapes(engine)), kNamesShown);
      if (!int8.empty()) print(int8);
    }
    if (const std::string kept = describe_kept_in_fp32(engine, kNamesShown); !kept.empty()) print(kept);
    return kSuccess;
  }

 private:
  ModelOptions model_;
  std::string output_;
  bool force_ = false;
};

}  // namespace

CommandEntry build_command() {
  return {"build", "Build an engine file from a model", std::make_unique<Build>()};
}

}  // namespace boxkiln::cli
