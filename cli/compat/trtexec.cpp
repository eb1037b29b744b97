#include <algorithm>

#include "../console.h"
#include "backend/modules.h"
#include "base/fail.h"
#include "base/version.h"
#include "translation.h"
#include "trtexec_report.h"

namespace boxkiln::cli {
namespace {

constexpr const char* kHelp =
    "Usage: boxkiln compat trtexec --onnx=FILE | --uff=FILE | --loadEngine=FILE [--FLAG[=VALUE]...]\n\n"
    "Building   --saveEngine --force --workspace --memPoolSize --plugins --skipInference\n"
    "Precision  --fp16 --int8 --calib --best --noTF32\n"
    "Shapes     --minShapes --optShapes --maxShapes --shapes\n"
    "UFF        --uffInput --uffNHWC --output --maxBatch --batch\n"
    "Running    --device=N|cpu --warmUp --duration --iterations --avgRuns --percentile --loadInputs\n"
    "Reports    --dumpOutput --exportOutput --dumpProfile --exportProfile --dumpLayerInfo "
    "--exportLayerInfo\n\n"
    "trtexec's other flags are accepted, and reported as having no effect.";

/// NVIDIA's trtexec, whose flags take their values after an equals sign.
class Trtexec final : public Command {
 public:
  bool take_words(const Words& words) override {
    words_ = words;
    return true;
  }

  ExitStatus run() override {
    if (words_.empty() || std::ranges::count(words_, "--help") + std::ranges::count(words_, "-h") > 0) {
      print(kHelp);
      return kSuccess;
    }
    print_marker("RUNNING");
    try {
      carry_out(translate_trtexec(words_));
    } catch (...) {
      print_marker("FAILED");
      throw;
    }
    print_marker("PASSED");
    return kSuccess;
  }

 private:
  /// Scripts look for the words before the brackets.
  void print_marker(const char* state) const {
    print(text("&&&& {} TensorRT.trtexec [Boxkiln v{}] # boxkiln compat trtexec {}", state, version(),
               as_typed(words_)));
  }

  static void carry_out(const TrtexecPlan& plan) {
    const Words built = Words{plan.model} + plan.build_options + plan.where;
    // Held, so that the device starts only once.
    const std::shared_ptr<const Backend> backend = open_device(parse_model(built).load().device);
    Words model = Words{plan.model} + plan.direct_options + plan.where;
    if (!plan.saved_engine.empty()) {
      run_native(Words{"build"} + built + Words{"-o", plan.saved_engine} +
                 (plan.force ? Words{"--force"} : Words()));
      model = Words{plan.saved_engine} + plan.engine_options + plan.where;
    }
    if (!plan.skip_inference || plan.saved_engine.empty())
      print_equivalent(Words{plan.skip_inference ? "inspect" : "bench"} + model);
    const ModelOptions options = parse_model(model);
    const Engine engine = options.open(options.read());
    report_layers(engine, plan);
    if (!plan.skip_inference) report_inference(engine, plan.timing);
  }

  static std::shared_ptr<const Backend> open_device(const std::string& device) {
    try {
      return open_backend(device);
    } catch (const Error& error) {
      if (!device.starts_with("cuda")) throw;
      throw Error(error.kind(), text("{}; give --device=cpu to time the CPU instead", error.what()));
    }
  }

  Words words_;
};

}  // namespace

CommandEntry trtexec_form() {
  return {"trtexec", "Build and time an engine, with trtexec's flags and reports",
          std::make_unique<Trtexec>()};
}

}  // namespace boxkiln::cli
