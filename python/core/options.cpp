#include "options.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/fail.h"
#include "build/preset_names.h"
#include "calls.h"
#include "recipe/built_in.h"
#include "recipe/spec.h"

namespace boxkiln::python {
namespace {

template <class T>
void convert(nb::handle value, T& target) {
  if constexpr (std::is_enum_v<T>) {
    target = static_cast<T>(nb::cast<int>(value));
  } else {
    target = nb::cast<T>(value);
  }
}

void convert(nb::handle value, std::string& target) {
  target = from_bytes(nb::cast<nb::bytes>(value));
}

void convert(nb::handle value, std::vector<NamedShape>& target) {
  for (auto& [name, shape] : nb::cast<std::vector<std::pair<std::string, Shape>>>(value))
    target.push_back({std::move(name), std::move(shape)});
}

void convert(nb::handle value, std::optional<Recipe>& target) {
  target = nb::cast<Recipe>(value);
}

template <class T>
void convert(nb::handle value, std::optional<T>& target) {
  convert(value, target.emplace());
}

}  // namespace

Options::Options(const nb::dict& given) {
  listen_to(load_);
  const auto take = [&](const char* key, auto& target) {
    try {
      if (given.contains(key)) convert(given[key], target);
    } catch (const nb::cast_error&) {
      fail_input("{}: it cannot be {}", key, nb::repr(given[key]).c_str());
    }
  };
  take("device", load_.device);
  take("threads", load_.threads);
  take("ignore_plans", load_.ignore_plans);
  take("precision", build_.precision);
  take("workspace", build_.workspace_bytes);
  take("batch", build_.batch);
  take("shape", build_.shapes);
  take("min_shape", build_.min_shapes);
  take("max_shape", build_.max_shapes);
  take("output_names", build_.output_names);
  take("input_order", build_.input_order);
  take("tactics", build_.tactics);
  take("keep_fp32", build_.fp32_layers);
  take("calibrate", build_.calibration_folder);
  take("calibration_cache", build_.calibration_cache);
  take("max_drop", build_.max_drop);
  take("recipe", build_.recipe);
  take("recipe_name", recipe_name_);
  take("score", overrides_.score);
  take("iou", overrides_.iou);
  take("agnostic", overrides_.agnostic);
  take("mean", overrides_.mean);
  take("std", overrides_.std);
  take("labels", overrides_.labels);
  take("class_names", class_names_);
  take("network_channels", channels_);
}

BuildOptions Options::build_for(const ModelSource& source, bool needed) const {
  BuildOptions build = build_;
  RecipeOverrides settled = overrides_;
  if (class_names_) settled.labels.emplace();
  if (!recipe_name_.empty()) {
    build.recipe = Recipe::load(recipe_name_);
    if (find_built_in(recipe_presets(), recipe_name_) && !settled.labels)
      build.recipe = with_names_of(source, *build.recipe, load_);
  }
  const bool changes = settled.score || settled.iou || settled.agnostic || settled.mean || settled.std ||
                       settled.labels || channels_;
  if (!build.recipe && (needed || changes)) build.recipe = recipe_of(source, build, load_, settled);
  if (changes) build.recipe = changed(*build.recipe);
  return build;
}

Recipe Options::changed(const Recipe& recipe) const {
  RecipeSpec spec = spec_of(recipe.with(overrides_));
  spec.input.channels = channels_.value_or(spec.input.channels);
  if (class_names_) {
    spec.labels = *class_names_;
    spec.label_set.clear();
  }
  return make_recipe(spec);
}

}  // namespace boxkiln::python
