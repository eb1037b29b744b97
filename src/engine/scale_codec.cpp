#include "engine/scale_codec.h"

#include "engine/fields.h"

namespace boxkiln {
namespace {

void write_scales(ByteWriter& out, const TensorScales& scales) {
  write_type(out, scales.levels.element);
  out.number<std::int32_t>(scales.levels.zero);
  out.list(scales.steps);
}

TensorScales read_scales(ByteReader& in) {
  return {{read_type(in), in.number<std::int32_t>()}, in.list<float>()};
}

bool is_sound(const TensorScales& scales) {
  const Levels& levels = scales.levels;
  return is_eight_bit(levels.element) && levels.zero >= levels.lowest() && levels.zero <= levels.highest() &&
         !scales.steps.empty() &&
         std::ranges::all_of(scales.steps, [](float step) { return std::isnormal(step) && step > 0; });
}

bool is_sound(const LayerScales& layer) {
  return is_sound(layer.data) &&
         std::ranges::all_of(layer.means, [](float mean) { return std::isfinite(mean); }) &&
         (!layer.residual || (is_sound(*layer.residual) && layer.residual->steps.size() == 1));
}

}  // namespace

std::string encode_scales(const ScaleTable& table) {
  ByteWriter out;
  out.count(table.layers.size());
  for (const auto& [name, layer] : table.layers) {
    out.string(name);
    write_scales(out, layer.data);
    out.list(layer.means);
    out.number<std::uint8_t>(layer.residual ? 1 : 0);
    if (layer.residual) write_scales(out, *layer.residual);
  }
  return out.take();
}

ScaleTable decode_scales(std::string_view bytes) {
  ByteReader in(bytes);
  ScaleTable table;
  for (std::size_t left = in.count(); left > 0; --left) {
    const std::string name(in.string());
    LayerScales layer{read_scales(in), in.list<float>()};
    if (in.number<std::uint8_t>() != 0) layer.residual = read_scales(in);
    if (!is_sound(layer)) fail_input("the engine is malformed: the scales of '{}' are impossible", name);
    table.layers[name] = std::move(layer);
  }
  return table;
}

std::string encode_gate(const GateRecord& gate) {
  ByteWriter out;
  out.number(gate.agreement);
  out.number(gate.pictures);
  out.number(gate.boxes);
  out.count(gate.returned_layers.size());
  for (const std::string& name : gate.returned_layers) out.string(name);
  return out.take();
}

GateRecord decode_gate(std::string_view bytes) {
  ByteReader in(bytes);
  GateRecord gate{in.number<double>(), in.number<std::int64_t>(), in.number<std::int64_t>()};
  for (std::size_t left = in.count(); left > 0; --left) gate.returned_layers.emplace_back(in.string());
  return gate;
}

}  // namespace boxkiln
