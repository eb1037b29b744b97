#pragma once

#include <functional>
#include <set>

#include "graph/graph.h"
#include "passes/scale_table.h"

// From a ScaleTable to 8-bit layers. All of this is for graphs that have been through `optimize`.
namespace boxkiln {

/// A layer's weights, seen as [filters, channels of a group, taps].
struct FilterBank {
  FilterBank(const Graph& graph, const Node& layer);

  std::int64_t channels() const { return groups * depth; }
  /// The first of the `depth` channels that a filter reads.
  std::int64_t first_channel(std::int64_t filter) const { return filter / (filters / groups) * depth; }
  std::span<const float> kernel(std::int64_t filter, std::int64_t channel_of_group) const {
    return weights.values<float>().subspan((filter * depth + channel_of_group) * taps, taps);
  }

  Tensor weights;
  std::int64_t filters;
  std::int64_t groups;
  std::int64_t depth;
  std::int64_t taps;
};

/// Of a layer's data and of its result.
int channel_axis(const Graph& graph, const Node& layer);

/// Whether the node is a float layer that has an 8-bit form.
bool is_quantizable(const Graph& graph, const Node& node);

/// Null unless the node is such a layer, and the table has an entry that fits it.
const LayerScales* find_scales(const ScaleTable& table, const Graph& graph, const Node& node);

/// Whether a layer's residual need never be written as floats, if the nodes that pass the test run in INT8.
bool has_8_bit_residual(const Graph& graph, const Uses& uses, const Node& layer,
                        const std::function<bool(const Node&)>& runs_in_int8);

/// The 8-bit form of a layer. The conversions that it reads are appended to the graph.
Node quantized_layer(Graph& graph, Node layer, const LayerScales& scales);

/// Makes the table's layers run in INT8, but for those whose results are `pinned`.
void quantize_layers(Graph& graph, const ScaleTable& table, const std::set<std::string>& pinned);

/// What a tensor is called once it holds levels.
inline std::string name_as_levels(const std::string& name) {
  return name + "/levels";
}

}  // namespace boxkiln
