#pragma once

#include <functional>
#include <optional>

#include "boxkiln/engine.h"
#include "boxkiln/recipe.h"
#include "graph/graph.h"
#include "recipe/recognition/notes.h"

namespace boxkiln {

struct ModelToRecognize {
  std::string name;  ///< Only for messages.
  std::vector<TensorInfo> inputs;
  /// The network with these input shapes, and a type for all that follows from them.
  std::function<Graph(std::span<const Shape>)> typed;
  const ModelNotes& notes;
};

struct Recognition {
  /// Gives the notices and returns the recipe, or throws if there is none.
  Recipe announce(const std::function<void(std::string_view)>& notify) const;

  std::optional<Recipe> recipe;
  /// With a recipe, what was recognised and what was assumed. Without, one message that says what is needed.
  std::vector<std::string> messages;
  bool is_a_detector = false;  ///< As far as can be told.
};

/// Works out a model's recipe. The overrides are not applied, but what they settle is not called assumed.
Recognition recognize(const ModelToRecognize& model, const RecipeOverrides& overrides = {});

/// The preset, with the model's own class names if it has some.
Recipe with_own_names(const Recipe& preset, const ModelNotes& notes);

}  // namespace boxkiln
