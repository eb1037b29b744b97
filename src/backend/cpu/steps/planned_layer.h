#pragma once

#include "backend/cpu/steps/finishing.h"
#include "graph/ops/window.h"

// What the steps of layers share, on floats and on levels.
namespace boxkiln::cpu {

/// A Layer whose pictures are still views of [N, C, H, W]. A window along one axis slides along one row.
struct PlannedLayer {
  PlannedLayer(const WindowGeometry& geometry, const View& from, const View& to, const View& addend = {});

  /// The kernels on floats apply the epilogue themselves, unless the layer has levels.
  void set_epilogue(Builder& builder, const Node& node, const Epilogue& epilogue);
  /// With `finishing`, the caller says where the sums go.
  Layer bound(const Task& task) const;
  Index taps() const { return layer.rows.kernel * layer.columns.kernel; }
  Index pixels() const { return output.size() / layer.filters; }

  Layer layer;
  View input;
  View output;
  View residual;
  int input_zero = 0;
  std::optional<Finishing> finishing;
};

/// For 8-bit data. The weights are [filters, channels of a group, ...].
void add_level_convolution(Builder& builder, const PlannedLayer& planned, const Tensor& weights);
/// For levels on any side. The weights are floats, packed for ChannelWindowJob.
void add_level_depthwise(Builder& builder, const PlannedLayer& planned, const View& weights);
void add_level_pool(Builder& builder, const PlannedLayer& planned);

}  // namespace boxkiln::cpu
