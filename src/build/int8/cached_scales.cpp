#include "build/int8/cached_scales.h"

#include "base/fail.h"
#include "formats/calibration_cache.h"
#include "graph/ops/epilogue.h"

namespace boxkiln::int8 {
namespace {

using Cache = std::map<std::string, float>;

/// TensorFlow calls a node's first output both "name" and "name:0". A dead tensor's step of 0 is no scale.
std::optional<TensorScales> look_up(const Cache& cache, const std::string& name) {
  auto found = cache.find(name);
  if (found == cache.end())
    found = cache.find(name.ends_with(":0") ? name.substr(0, name.size() - 2) : name + ":0");
  if (found == cache.end() || !std::isnormal(found->second)) return std::nullopt;
  return TensorScales{.steps = {found->second}};
}

/// The passes may have dropped the tensor that the model's own node reads, for one with the same values.
std::optional<TensorScales> data_scales(const Cache& cache, const Graph& imported, const Graph& graph,
                                        const Node& layer) {
  if (auto scales = look_up(cache, graph.values[layer.inputs[kLayerData]].name)) return scales;
  const auto original = std::ranges::find(imported.nodes, layer.name, &Node::name);
  if (original == imported.nodes.end() || original->input(0) == kNoValue) return std::nullopt;
  return look_up(cache, imported.values[original->inputs[0]].name);
}

/// TensorRT makes up names for tensors of its own, which prove nothing.
void check_fit(const Cache& cache, const Graph& imported, const std::string& path) {
  std::set<std::string> known;
  for (const Value& value : imported.values) {
    known.insert({value.name, value.name + ":0"});
    if (value.name.ends_with(":0")) known.insert(value.name.substr(0, value.name.size() - 2));
  }
  std::vector<std::string> strangers;
  std::size_t named = 0;
  for (const auto& [name, step] : cache) {
    if (name.starts_with("(Unnamed") || name.starts_with("ONNXTRT_")) continue;
    ++named;
    if (!known.contains(name)) strangers.push_back(name);
  }
  if (2 * strangers.size() > named) {
    fail_input(
        "{}: it is the calibration cache of another model: this one lacks {} of its {} tensors, such as '{}'",
        path, strangers.size(), named, strangers[0]);
  }
}

}  // namespace

std::vector<Candidate> cached_scales(const Graph& imported, const Network& network, const std::string& path,
                                     const LoadOptions& load) {
  const Cache cache = read_calibration_cache(path);
  check_fit(cache, imported, path);
  std::vector<Candidate> layers;
  std::vector<std::string> lacking;
  for (Candidate layer : network.candidates) {
    const Node& node = network.node_of(layer);
    const std::optional<TensorScales> data = data_scales(cache, imported, network.graph, node);
    if (!data) {
      lacking.push_back(layer.name);
      continue;
    }
    layer.scales.data = *data;
    if (const ValueId residual = node.input(kLayerResidual); residual != kNoValue)
      layer.scales.residual = look_up(cache, network.graph.values[residual].name);
    layers.push_back(std::move(layer));
  }
  if (layers.empty() && !lacking.empty())
    fail_input("{}: it has no scale for what any of the model's layers reads, such as '{}'", path,
               lacking[0]);
  if (!lacking.empty() && load.notice) {
    load.notice(text("{}: it has no scale for {} of {} layers, which stay float: {}{}", path, lacking.size(),
                     network.candidates.size(), lacking[0], lacking.size() > 1 ? " is the first" : ""));
  }
  return layers;
}

}  // namespace boxkiln::int8
