#include "recipe/recognition/evidence.h"

#include <algorithm>

#include "graph/ops/convolution.h"
#include "recipe/heads.h"

namespace boxkiln {

bool Evidence::has_operator(std::string_view kind) const {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) { return node.op->kind() == kind; });
}

bool Evidence::has_patches() const {
  constexpr std::int64_t kLeastPatch = 8;
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const auto* op = node.as<Conv>();
    if (op == nullptr || op->window.strides.empty() || !graph.values[node.inputs[1]].type) return false;
    const Shape& shape = graph.shape(node.inputs[1]);
    return shape.size() == 4 && shape[1] == 3 && shape[2] >= kLeastPatch && shape[2] == op->window.strides[0];
  });
}

bool Evidence::suits(const HeadSpec& head) const {
  try {
    Graph copy = graph;
    append_head(copy, head, canvas);
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system) throw;
    return false;
  }
}

Document read_note(const ModelNotes& notes, const std::string& name) {
  const auto found = notes.find(name);
  if (found == notes.end()) return {};
  if (name.ends_with(".json")) return Document::from_json(found->second);
  return name.ends_with(".yml") ? Document::from_yaml(found->second) : Document::from_python(found->second);
}

ClassNames class_names_in(const ModelNotes& notes, const std::string& note) {
  return about_note(note, [&] {
    const Document document = read_note(notes, note);
    const Document& list =
        note == "names" ? document : document[note == "config.json" ? "id2label" : "label_list"];
    return ClassNames{list.names(), note == "names" ? "its metadata" : note};
  });
}

Reading::Reading(const std::string& preset, std::string family)
    : spec(spec_of(Recipe::load(preset))), family(std::move(family)) {}

void normalise_by(InputSpec& input, std::span<const double> mean, std::span<const double> std, double scale) {
  for (std::size_t channel = 0; channel < 3; ++channel) {
    input.mean[channel] = static_cast<float>(mean[channel] / scale);
    input.std[channel] = static_cast<float>(std[channel] / scale);
  }
}

}  // namespace boxkiln
