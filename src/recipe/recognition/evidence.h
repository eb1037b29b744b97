#pragma once

#include "base/fail.h"
#include "recipe/inputs.h"
#include "recipe/outputs.h"
#include "recipe/recognition/document.h"
#include "recipe/recognition/notes.h"

// What each family's recogniser is given, and what it answers.
namespace boxkiln {

/// A network, typed for one picture, and its notes.
struct Evidence {
  const Graph& graph;
  const ModelNotes& notes;
  NetworkInputs inputs;
  Canvas canvas;
  std::vector<NetworkOutput> outputs;

  bool has_operator(std::string_view kind) const;
  /// Whether the picture is cut into patches, as for a vision transformer.
  bool has_patches() const;
  /// Whether the head can read the outputs.
  bool suits(const HeadSpec& head) const;
};

/// Missing if there is no such note. Its name tells its syntax.
Document read_note(const ModelNotes& notes, const std::string& name);

/// Runs `action`, putting the note's name before the message of any Error.
template <class Action>
decltype(auto) about_note(const std::string& name, Action&& action) {
  return with_subject(name.find('.') == std::string::npos ? text("metadata '{}'", name) : name,
                      std::forward<Action>(action));
}

/// Class names, and the note that gave them.
struct ClassNames {
  std::vector<std::string> names;
  std::string note;
};

/// Empty if that note has none.
ClassNames class_names_in(const ModelNotes& notes, const std::string& note);

/// One way to read a model.
struct Reading {
  Reading(const std::string& preset, std::string family);

  RecipeSpec spec;  ///< Its name is the preset's.
  std::string family;
  std::vector<std::string> sources;  ///< The notes that it rests on, for messages.
  std::vector<std::string> assumptions;
  bool knows_pixels = false;  ///< Whether the model itself says how they are prepared.
  ClassNames classes;
  std::int64_t likely_classes = 0;  ///< For a head that cannot count them.
};

using Readings = std::vector<Reading>;

// Each gives the readings of its own families that the evidence allows, and throws for one that it knows but
// cannot serve.

Readings read_as_yolo(const Evidence& evidence);
Readings read_as_detr(const Evidence& evidence);
Readings read_as_paddle(const Evidence& evidence);
Readings read_as_mmdetection(const Evidence& evidence);
/// The families that only their graphs tell apart.
Readings read_by_signature(const Evidence& evidence);

/// Sets the statistics from those of values that were first multiplied by `scale`.
void normalise_by(InputSpec& input, std::span<const double> mean, std::span<const double> std, double scale);

}  // namespace boxkiln
