#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "build/verified_sources.h"
#include "calls.h"
#include "check/verify_json.h"
#include "options.h"

namespace boxkiln::python {
namespace {

std::string verify(const nb::bytes& model, const nb::bytes& engine_file, const std::vector<nb::bytes>& images,
                   std::optional<double> rtol, std::optional<double> atol, bool layers,
                   const nb::bytes& ort_plugin, const Options& options) {
  VerifyOptions wanted{.rtol = rtol, .atol = atol, .layers = layers};
  for (const nb::bytes& image : images) wanted.images.push_back(from_bytes(image));
  return without_gil([&, model_path = from_bytes(model), engine_path = from_bytes(engine_file),
                      plugin = from_bytes(ort_plugin)] {
    VerifiedSources sources =
        read_for_verifying(model_path, engine_path, options.load(), [&] { return options.read(model_path); });
    sources.reference.plugin = plugin;
    const BuildOptions build = options.build_for(sources.engine, !wanted.images.empty());
    const Engine engine = make_engine(std::move(sources.engine), build, options.load());
    return report_json(engine, sources.reference, verify_engine(sources.reference, engine, wanted))
        .dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace);
  });
}

}  // namespace

void bind_verification(nb::module_& module) {
  using namespace nb::literals;
  module.def("verify", verify, "model"_a, "engine"_a, "images"_a, "rtol"_a.none(), "atol"_a.none(),
             "layers"_a, "ort_plugin"_a, "options"_a);
}

}  // namespace boxkiln::python
