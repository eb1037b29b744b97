#include "trtexec_flags.h"

#include <algorithm>
#include <cmath>

#include "../console.h"
#include "../values.h"
#include "base/fail.h"
#include "translation.h"

namespace boxkiln::cli {
namespace {

constexpr int kMostRuns = 10'000'000;

struct Needless {
  const char* flags;
  const char* reason;
};

constexpr Needless kNeedless[] = {
    {"explicitBatch", "shapes always include the batch"},
    {"useCudaGraph noCudaGraph", "a plan always runs as a CUDA graph"},
    {"noDataTransfers includeDataTransfers exposeDMA useManagedMemory",
     "data stays on the device; `boxkiln bench --image` times whole calls"},
    {"timingCacheFile errorOnTimingCacheMiss noCompilationCache", "timings are kept in the cache folder"},
    {"calibProfile minShapesCalib optShapesCalib maxShapesCalib", "a calibration cache serves every shape"},
    {"bf16 fp8 int4", "Boxkiln has only fp32, tf32, fp16 and int8"},
    {"inputIOFormats outputIOFormats directIO",
     "inputs and outputs keep the model's layout, and floats are fp32"},
    {"separateProfileRun", "profiling is always a run of its own"},
    {"streams infStreams threads maxAuxStreams idleTime sleepTime useSpinWait noSpinWait",
     "one stream is timed, run after run"},
    {"useDLACore allowGPUFallback buildDLAStandalone layerDeviceTypes uint8AsymmetricQuantizationDLA",
     "Boxkiln does not use the DLA"},
    {"versionCompatible vc hardwareCompatibilityLevel excludeLeanRuntime useRuntime leanDLLPath",
     "an engine runs on any device and later version"},
    {"loadRefOutputs refPair accuracyAlgorithm accuracyThreshold atol rtol",
     "`boxkiln verify` checks outputs"},
    {"markDebug markUnfusedTensorsAsDebugTensors saveDebugTensors saveAllDebugTensors",
     "`boxkiln verify --layers` checks the tensors inside"},
    {"safe consistency dumpKernelText safetyPlugins remoteAutoTuningConfig",
     "Boxkiln has no safety-certified runtime"},
    {"refit weightless stripWeights stripAllWeights timeRefit dumpRefit allowWeightStreaming "
     "weightStreamingBudget",
     "an engine holds all its weights"},
    {"setPluginsToSerialize ignoreParsedPluginLibs",
     "plugins are loaded only from the libraries that are given"},
    {"persistentCacheRatio allocationStrategy asyncFileReader tempdir tempfileControls",
     "Boxkiln's runtime has no such setting"},
    {"verbose profilingVerbosity exportTimes timeDeserialize getPlanVersionOnly monitorMemory "
     "dumpOptimizationProfile dumpRawBindingsToFile",
     "Boxkiln has no such report"},
    {"builderOptimizationLevel stronglyTyped precisionConstraints layerPrecisions layerOutputTypes "
     "tacticSources sparsity profile useProfile tuneBuildRoutes tuningSearch minTiming avgTiming heuristic "
     "nvtxMode explicitPrecision nativeInstanceNorm ni strictTypes restricted noBuilderCache pi "
     "pluginInstanceNorm distributiveIndependence decomposableAttentions maxTactics preview "
     "tilingOptimizationLevel l2LimitForTiling",
     "Boxkiln's builder has no such setting"},
};

/// Flags are taken out as they are read, so that none can be passed over in silence.
class Flags {
 public:
  explicit Flags(const Words& words) {
    for (const std::string& word : words) {
      if (!word.starts_with("--")) fail_input("Unknown option: {}; a value is attached with =", word);
      const std::size_t equals = std::min(word.find('='), word.size());
      left_.emplace_back(word.substr(2, equals - 2), word.substr(std::min(equals + 1, word.size())));
    }
  }

  bool take_switch(const std::string& name) {
    return std::erase_if(left_, [&](const auto& flag) { return flag.first == name; }) > 0;
  }

  Words take_all(const std::string& name) {
    Words values;
    for (const auto& [flag, value] : left_) {
      if (flag == name && value.empty()) fail_input("--{0} needs a value, as in --{0}=VALUE", name);
      if (flag == name) values.push_back(value);
    }
    take_switch(name);
    return values;
  }

  /// Empty if it was not given.
  std::string take(const std::string& name) {
    const Words values = take_all(name);
    if (values.size() > 1) fail_input("--{} is given twice", name);
    return values.empty() ? "" : values[0];
  }

  /// The parts between commas, of each time that it was given.
  Words take_list(const std::string& name) {
    Words items;
    for (const std::string& value : take_all(name)) items = items + split(value, ',');
    return items;
  }

  void report_the_rest() {
    for (const auto& [flags, reason] : kNeedless) {
      for (const std::string& name : split(flags, ' ')) {
        if (take_switch(name)) print_notice(text("--{} has no effect: {}", name, reason));
      }
    }
    if (!left_.empty()) fail_input("Unknown option: --{}", left_[0].first);
  }

 private:
  std::vector<std::pair<std::string, std::string>> left_;
};

std::string unquoted(std::string value) {
  std::erase(value, '\'');
  return value;
}

double take_amount(Flags& flags, const std::string& name, double fallback) {
  const std::string value = flags.take(name);
  const double amount =
      value.empty() ? fallback : with_subject("--" + name, [&] { return parse_number(value); });
  if (amount < 0) fail_input("--{}: it cannot be negative", name);
  return amount;
}

int take_count(Flags& flags, const std::string& name, int fallback, int most) {
  const std::string value = flags.take(name);
  return value.empty() ? fallback : with_subject("--" + name, [&] { return parse_count(value, most); });
}

Words each_with(const std::string& option, const Words& values) {
  Words words;
  for (const std::string& value : values) words = words + Words{option, unquoted(value)};
  return words;
}

/// Returns whether it is an engine.
bool choose_model(Flags& flags, TrtexecPlan& plan) {
  if (flags.take_switch("deploy") || flags.take_switch("model"))
    fail_unsupported("Boxkiln does not read Caffe models; convert it to ONNX");
  if (flags.take_switch("refitFromOnnx"))
    fail_unsupported(
        "--refitFromOnnx: an engine's weights cannot be replaced; build it again with --onnx=FILE");
  if (flags.take("runtimePlatform").starts_with("Windows"))
    fail_unsupported("--runtimePlatform: Boxkiln runs only on Linux");
  const std::string engine = flags.take("loadEngine");
  Words models{flags.take("onnx"), flags.take("uff")};
  std::erase(models, "");
  if (models.size() > 1 || (models.empty() && engine.empty()))
    fail_input("give one of --onnx=FILE, --uff=FILE and --loadEngine=FILE");
  if (!engine.empty() && !models.empty())
    print_notice(text("{} is not used: --loadEngine comes first", models[0]));
  plan.model = engine.empty() ? models[0] : engine;
  return !engine.empty();
}

Words device_and_plugins(Flags& flags) {
  std::string device = flags.take("device");
  if (device.empty()) device = "cuda";
  if (device.find_first_not_of("0123456789") == std::string::npos) device = "cuda:" + device;
  Words words{"--device", device};
  for (const char* name : {"plugins", "staticPlugins", "dynamicPlugins"})
    words = words + each_with("--plugin", flags.take_all(name));
  return words;
}

/// An engine keeps its own unless a flag asks for another.
Words precision(Flags& flags, const ModelOptions& model, bool is_engine) {
  const bool best = flags.take_switch("best");
  const bool half = flags.take_switch("fp16") || best;
  const bool strict = flags.take_switch("noTF32");
  const std::string cache = flags.take("calib");
  if (flags.take_switch("int8") || (best && (!cache.empty() || has_own_scales(model))))
    return int8_options(model, cache, "--calib=FILE");
  if (best) print_notice("--best means fp16: int8 needs a quantised model or --calib=FILE");
  if (!cache.empty()) print_notice("--calib has no effect without --int8");
  if (is_engine && !half && !strict) return {};
  return {"--precision", half ? "fp16" : strict ? "fp32" : "tf32"};
}

Words workspace(Flags& flags) {
  std::string size = flags.take("workspace");
  for (const std::string& pool : flags.take_list("memPoolSize")) {
    if (pool.starts_with("workspace:")) {
      size = pool.substr(pool.find(':') + 1);
    } else {
      print_notice(text("--memPoolSize={} has no effect: the workspace is the only pool", pool));
    }
  }
  if (size.empty()) return {};
  return {"--workspace", size.find_first_not_of("0123456789.") == std::string::npos ? size + "MiB" : size};
}

void add_for_any_shape(TrtexecPlan& plan, const Words& options) {
  plan.build_options = plan.build_options + options;
  plan.direct_options = plan.direct_options + options;
}

void add_shapes(Flags& flags, TrtexecPlan& plan) {
  add_for_any_shape(plan, each_with("--min-shape", flags.take_list("minShapes")));
  add_for_any_shape(plan, each_with("--max-shape", flags.take_list("maxShapes")));
  const Words tuned = each_with("--shape", flags.take_list("optShapes"));
  const Words run = each_with("--shape", flags.take_list("shapes"));
  plan.build_options = plan.build_options + (tuned.empty() ? run : tuned);
  plan.direct_options = plan.direct_options + (run.empty() ? tuned : run);
  plan.engine_options = run;
}

/// `inputs` are NAME,C,H,W each.
Words implicit_batch(const Words& inputs, int batch) {
  Words words = batch > 0 ? Words{"--batch", std::to_string(batch)} : Words();
  for (const std::string& input : inputs) {
    Words parts = split(input, ',');
    if (parts.size() < 2) fail_input("--uffInput: expected NAME,C,H,W, got '{}'", input);
    parts[0] = text("{}:{}", unquoted(parts[0]), std::max(batch, 1));
    words = words + Words{"--shape", join(parts, "x")};
  }
  return words;
}

void add_uff_options(Flags& flags, TrtexecPlan& plan) {
  const int given = take_count(flags, "batch", 0, kMostBatch);
  const int most = take_count(flags, "maxBatch", given, kMostBatch);
  if (given > most) fail_input("--batch={} is above --maxBatch={}", given, most);
  // As in trtexec, --maxBatch alone runs one image.
  const int batch = most > 0 ? std::max(given, 1) : 0;
  const Words inputs = flags.take_all("uffInput");
  plan.build_options = plan.build_options + implicit_batch(inputs, most);
  plan.direct_options = plan.direct_options + implicit_batch(inputs, batch);
  plan.engine_options = plan.engine_options + implicit_batch({}, batch);
  if (flags.take_switch("uffNHWC")) add_for_any_shape(plan, {"--input-order", "nhwc"});
  add_for_any_shape(plan, each_with("--output-name", flags.take_list("output")));
}

TrtexecTiming timing(Flags& flags) {
  TrtexecTiming timing;
  timing.warm_up_ms = take_amount(flags, "warmUp", timing.warm_up_ms);
  timing.seconds = take_amount(flags, "duration", timing.seconds);
  timing.least_runs = take_count(flags, "iterations", timing.least_runs, kMostRuns);
  timing.runs_averaged = take_count(flags, "avgRuns", timing.runs_averaged, kMostRuns);
  if (const Words given = flags.take_list("percentile"); !given.empty()) {
    timing.percentiles.clear();
    for (const std::string& value : given) {
      timing.percentiles.push_back(with_subject("--percentile", [&] { return parse_number(value); }));
      if (std::abs(timing.percentiles.back() - 50) > 50)
        fail_input("--percentile: {} is not in 0 to 100", value);
    }
  }
  for (const std::string& input : flags.take_list("loadInputs")) {
    const std::size_t colon = input.find(':', input.starts_with('\'') ? input.find('\'', 1) : 0);
    if (colon == std::string::npos) fail_input("--loadInputs: expected NAME:FILE, got '{}'", input);
    timing.input_files.emplace_back(unquoted(input.substr(0, colon)), input.substr(colon + 1));
  }
  timing.dump_output = flags.take_switch("dumpOutput");
  timing.dump_profile = flags.take_switch("dumpProfile");
  timing.output_file = flags.take("exportOutput");
  timing.profile_file = flags.take("exportProfile");
  return timing;
}

}  // namespace

TrtexecPlan translate_trtexec(const Words& words) {
  Flags flags(words);
  TrtexecPlan plan;
  const bool is_engine = choose_model(flags, plan);
  plan.where = device_and_plugins(flags);
  add_for_any_shape(plan, workspace(flags));
  add_shapes(flags, plan);
  add_uff_options(flags, plan);
  const ModelOptions model = parse_model(Words{plan.model} + plan.build_options + plan.where);
  add_for_any_shape(plan, precision(flags, model, is_engine));
  plan.saved_engine = flags.take("saveEngine");
  plan.force = flags.take_switch("force");
  plan.skip_inference = flags.take_switch("buildOnly");
  plan.skip_inference = flags.take_switch("skipInference") || plan.skip_inference;
  plan.dump_layers = flags.take_switch("dumpLayerInfo");
  plan.layers_file = flags.take("exportLayerInfo");
  plan.timing = timing(flags);
  flags.report_the_rest();
  return plan;
}

}  // namespace boxkiln::cli
