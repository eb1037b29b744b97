#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "guarded.h"
#include "options.h"

namespace boxkiln::python {
namespace {

using namespace nb::literals;

nb::list describe(const std::vector<TensorInfo>& tensors) {
  nb::list described;
  for (const TensorInfo& tensor : tensors) {
    described.append(nb::make_tuple(to_str(tensor.name), numpy_name_of(tensor.type), tensor.shape,
                                    tensor.min_shape, tensor.max_shape));
  }
  return described;
}

SharedEngine open(const nb::bytes& model, const Options& options, bool needs_recipe) {
  const Engine engine = without_gil([&, path = from_bytes(model)] {
    ModelSource source = options.read(path);
    const BuildOptions build = options.build_for(source, needs_recipe);
    return make_engine(std::move(source), build, options.load());
  });
  return {engine, engine};
}

SharedEngine build(const nb::bytes& model, const nb::bytes& target, const Options& options, bool force,
                   nb::handle progress) {
  const auto action = [&, from = from_bytes(model), to = from_bytes(target)] {
    ModelSource source = options.read(from);
    const BuildOptions build = options.build_for(source, false);
    const BuildResult result = build_engine(std::move(source), to, build, options.load(),
                                            force ? Overwrite::always : Overwrite::stale_engine);
    if (!result.written) options.load().notice(to + " is up to date");
    return result.engine;
  };
  const Engine engine = without_gil(action, progress);
  return {engine, engine};
}

void bind_recipe(nb::module_& module) {
  nb::class_<Recipe>(module, "Recipe")
      .def_static("load",
                  [](const nb::bytes& name) {
                    return without_gil([path = from_bytes(name)] { return Recipe::load(path); });
                  })
      .def_static("parse", [](const std::string& json) { return Recipe::parse(json); })
      .def_static("presets", &Recipe::preset_names)
      .def_prop_ro("name", [](const Recipe& recipe) { return to_str(recipe.name()); })
      .def("to_json", [](const Recipe& recipe) { return to_str(recipe.to_json()); })
      .def("changed", [](const Recipe& recipe, const Options& options) {
        return without_gil([&] { return options.changed(recipe); });
      });
}

void bind_engine(nb::module_& module) {
  nb::class_<SharedEngine>(module, "Engine")
      .def_prop_ro("device", [](const SharedEngine& engine) { return engine.shared().device(); })
      .def_prop_ro("precision",
                   [](const SharedEngine& engine) { return static_cast<int>(engine.shared().precision()); })
      .def_prop_ro("recipe", [](const SharedEngine& engine) { return to_str(engine.shared().recipe()); })
      .def("inputs", [](const SharedEngine& engine) { return describe(engine.shared().inputs()); })
      .def(
          "outputs",
          [](const SharedEngine& engine, const std::optional<std::vector<Shape>>& shapes) {
            return describe(without_gil(
                [&] { return shapes ? engine.shared().outputs(*shapes) : engine.shared().outputs(); }));
          },
          "shapes"_a.none());
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<Options>(module, "Options").def(nb::init<nb::dict>());
  bind_recipe(module);
  bind_engine(module);
  module.def("open", open);
  module.def("build", build, "model"_a, "target"_a, "options"_a, "force"_a, "progress"_a.none());
}

}  // namespace boxkiln::python
