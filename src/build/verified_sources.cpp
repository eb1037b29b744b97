#include "build/verified_sources.h"

#include <filesystem>

#include "base/fail.h"
#include "base/files.h"
#include "engine/engine_state.h"
#include "formats/onnx.h"
#include "formats/uff.h"

namespace boxkiln {
namespace {

namespace fs = std::filesystem;

/// Empty unless the file is the engine's model. It is imported with the engine's own inputs and outputs.
std::optional<ReferenceSource> reference_for(const ModelSource& engine, const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return {};
  const std::string bytes = read_file(path);
  bool same = hash_of(bytes) == engine.contents.source_hash;
  // External weights count in the hash too.
  if (!same && looks_like_onnx(bytes) && !looks_like_uff(bytes))
    same = read_source(path, {}).contents.source_hash == engine.contents.source_hash;
  if (!same) return {};
  return ReferenceSource{path, looks_like_uff(bytes), engine.contents.graph};
}

/// The model that an engine was built from: where it was then, or beside the engine.
ReferenceSource find_model_of(const ModelSource& engine) {
  const fs::path was = engine.contents.source_path;
  for (const fs::path& path : {fs::path(engine.files[0]).parent_path() / was.filename(), was}) {
    if (auto found = reference_for(engine, path)) return std::move(*found);
  }
  fail_input("{0}: its model, {1}, has moved or changed; use `boxkiln verify MODEL --engine {0}`",
             engine.name, was.string());
}

void check_same_ports(const ModelSource& model, const ModelSource& engine) {
  const auto ports = [](const ModelSource& source) {
    const Graph& graph = source.contents.graph;
    return text("({}) -> ({})", join(names_of(graph.inputs)), join(names_of(graph.outputs)));
  };
  if (ports(model) != ports(engine)) {
    fail_input("{}: it is not an engine for {}: it computes {}, not {}", engine.name, model.name,
               ports(engine), ports(model));
  }
}

}  // namespace

VerifiedSources read_for_verifying(const std::string& model_path, const std::string& engine_path,
                                   const LoadOptions& load, const std::function<ModelSource()>& read_model) {
  std::optional<ModelSource> engine;
  if (!engine_path.empty()) {
    engine = read_source(engine_path, load);
    if (auto own = reference_for(*engine, model_path)) return {std::move(*own), std::move(*engine)};
  }
  ModelSource model = read_model();
  ReferenceSource reference = model.is_engine
                                  ? find_model_of(model)
                                  : ReferenceSource{model.files[0], model.is_uff, model.contents.graph};
  if (!engine) return {std::move(reference), std::move(model)};
  check_same_ports(model, *engine);
  if (engine->contents.source_hash != model.contents.source_hash && load.notice)
    load.notice(text("{} was not built from {}", engine_path, model.name));
  return {std::move(reference), std::move(*engine)};
}

}  // namespace boxkiln
