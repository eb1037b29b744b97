#include "backend/cuda/plan/weights.h"

#include "base/convert.h"

namespace boxkiln::cuda {

Tensor pack_weights(const Tensor& weights, const Channels& channels, const Layer& layer) {
  const std::int64_t taps = layer.taps();
  Tensor packed(DataType::float32, {layer.groups * layer.outputs, taps, layer.depthwise ? 1 : layer.inputs});
  const auto from = weights.values<float>();
  const auto to = packed.values<float>();
  const std::int64_t merged = channels.groups / layer.groups;
  for (std::int64_t output = 0; output < layer.real_outputs; ++output) {
    const std::int64_t group = output / channels.outputs;
    for (std::int64_t input = 0; input < channels.inputs; ++input) {
      const std::int64_t filter =
          layer.transposed ? (group * channels.inputs + input) * channels.outputs + output % channels.outputs
                           : output * channels.inputs + input;
      const std::int64_t first =
          layer.depthwise ? output : output * taps * layer.inputs + group % merged * channels.inputs + input;
      for (std::int64_t tap = 0; tap < taps; ++tap)
        to[first + tap * layer.inputs] = from[filter * taps + tap];
    }
  }
  return layer.depthwise ? packed : convert(packed, layer.data.element);
}

}  // namespace boxkiln::cuda
