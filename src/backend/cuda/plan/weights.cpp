#include "backend/cuda/plan/weights.h"

#include "base/convert.h"

namespace boxkiln::cuda {
namespace {

/// The row that makes a channel of levels. Tensor cores give a thread rows i and i + 8, and columns 2i and
/// 2i + 1 of each eight; in this order either are neighbouring channels, which it can store as one word.
std::int64_t interleaved(std::int64_t channel) {
  return channel / 16 * 16 + channel % 2 * 8 + channel % 16 / 2;
}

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
    const std::int64_t place = is_eight_bit(layer.output.element) ? interleaved(output) : output;
    const std::int64_t row =
        layer.depthwise ? output : place * taps * layer.inputs + group % merged * channels.inputs;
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
  const DataType element = layer.depthwise                 ? DataType::float32
                           : layer.math == Precision::int8 ? DataType::int8
                                                           : layer.data.element;
  const Shape shape{layer.groups * layer.outputs, layer.taps(), layer.depthwise ? 1 : layer.inputs};
  const Tensor converted = convert(weights, element);
  // With one tap and no padding, nothing has to move.
  if (layer.taps() == 1 && !layer.transposed && !is_eight_bit(layer.output.element) &&
      weights.size() == element_count(shape))
    return converted.reshaped(shape);
  Tensor packed(element, shape);
  (element == DataType::float16 ? arrange<std::uint16_t>
   : element == DataType::int8  ? arrange<std::int8_t>
                                : arrange<float>)(converted, channels, layer, packed);
  return packed;
}

}  // namespace boxkiln::cuda
