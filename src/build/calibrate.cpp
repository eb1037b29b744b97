#include "build/calibrate.h"

#include "base/fail.h"
#include "build/gauge.h"
#include "build/int8/calibration.h"
#include "build/pictures.h"
#include "build/trial_engines.h"
#include "graph/ops/linear_quantization.h"

namespace boxkiln {
namespace {

void check_options(const EngineSettings& settings, const BuildOptions& build, bool has_own_scales) {
  const bool has_pictures = !build.calibration_folder.empty();
  const bool has_cache = !build.calibration_cache.empty();
  const bool is_int8 = settings.precision == Precision::int8;
  const std::string_view precision = name_of(settings.precision);
  if (build.max_drop && !(*build.max_drop >= 0 && *build.max_drop <= 1))
    fail_input("--max-drop cannot be {}: it is from 0 to 1", *build.max_drop);
  if (!is_int8 && (has_cache || build.max_drop)) {
    fail_input("{} has no use in {}; give --precision int8", has_cache ? "a calibration cache" : "--max-drop",
               precision);
  }
  if (has_pictures && !is_int8 && settings.precision != Precision::fp16)
    fail_input("calibrating has no use in {}; give --precision fp16 or int8", precision);
  if (has_pictures && settings.recipe.empty())
    fail_input("calibrating takes a recipe, to know how pictures go in; give --recipe");
  if (is_int8 && !has_pictures && !has_cache && !has_own_scales && settings.scales.layers.empty()) {
    fail_input(
        "int8 needs scales, and it has none: give --calibrate DIR with sample pictures, a TensorRT cache as "
        "--calibration-cache FILE, or a model that is quantised already");
  }
  if (build.max_drop.value_or(1) >= 1) return;
  if (has_own_scales)
    fail_input("it is quantised already, so there is no FP32 model for --max-drop to compare with");
  if (!has_pictures) fail_input("--max-drop is measured on pictures; give --calibrate DIR");
}

std::set<std::string> beyond_half(const ModelSource& source, const std::string& folder,
                                  const LoadOptions& load) {
  Gauge gauge(TrialEngines(source, load).fp32(), load.threads);
  for_each_picture(folder, load, [&](const FolderPicture& picture) { gauge.measure(picture.image); });
  return gauge.beyond_half();
}

}  // namespace

void calibrate(ModelSource& source, const BuildOptions& build, const LoadOptions& load) {
  EngineSettings& settings = source.contents.settings;
  const bool has_own_scales = carries_scales(source.contents.graph);
  with_subject(source.name, [&] { check_options(settings, build, has_own_scales); });
  if (build.calibration_folder.empty() && build.calibration_cache.empty()) return;
  const EngineSettings before = settings;
  if (settings.precision == Precision::int8 && !has_own_scales) {
    int8::calibrate(source, build, load);
  } else {
    if (settings.precision == Precision::int8 && load.notice)
      load.notice(text("{} is quantised already, and keeps its own scales", source.name));
    if (!build.calibration_folder.empty())
      settings.kept.measured = beyond_half(source, build.calibration_folder, load);
  }
  if (settings != before) source.contents.plans.clear();
}

}  // namespace boxkiln
