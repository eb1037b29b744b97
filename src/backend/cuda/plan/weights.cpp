#include "backend/cuda/plan/weights.h"

#include "base/convert.h"

namespace boxkiln::cuda {
namespace {

template <class Element>
void arrange(const Tensor& weights, const Channels& channels, const Layer& layer, Tensor& packed) {
  const std::int64_t taps = layer.taps();
  const std::int64_t merged = channels.groups / layer.groups;
  const std::int64_t input_stride = layer.transposed ? channels.outputs * taps : taps;
  for (std::int64_t output = 0; output < layer.real_outputs; ++output) {
    const std::int64_t group = output / channels.outputs;
    const std::int64_t filter = layer.transposed
                                    ? group * channels.inputs * channels.outputs + output % channels.outputs
                                    : output * channels.inputs;
    const std::int64_t row =
        layer.depthwise ? output : output * taps * layer.inputs + group % merged * channels.inputs;
    const Element* from = reinterpret_cast<const Element*>(weights.bytes().data()) + filter * taps;
    Element* to = reinterpret_cast<Element*>(packed.bytes().data()) + row;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      for (std::int64_t input = 0; input < channels.inputs; ++input)
        to[tap * layer.inputs + input] = from[input * input_stride + tap];
    }
  }
}

}  // namespace

Tensor pack_weights(const Tensor& weights, const Channels& channels, const Layer& layer) {
  const DataType element = layer.depthwise ? DataType::float32 : layer.data.element;
  const Shape shape{layer.groups * layer.outputs, layer.taps(), layer.depthwise ? 1 : layer.inputs};
  const Tensor converted = convert(weights, element);
  // With one tap and no padding, nothing has to move.
  if (layer.taps() == 1 && !layer.transposed && weights.size() == element_count(shape))
    return converted.reshaped(shape);
  Tensor packed(element, shape);
  (element == DataType::float16 ? arrange<std::uint16_t> : arrange<float>)(converted, channels, layer,
                                                                           packed);
  return packed;
}

}  // namespace boxkiln::cuda
