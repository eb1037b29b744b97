#pragma once

#include "boxkiln/engine.h"
#include "boxkiln/recipe.h"
#include "check/coco_files.h"

namespace boxkiln {

/// Of each picture's boxes, the best so many are scored.
inline constexpr std::size_t kMostScoredBoxes = 100;

/// The recipe with the settings that AP is measured at: a score of 0.01 and, if it suppresses at all,
/// suppression within each class at an IoU of 0.65. The score, IoU and `agnostic` of `chosen` come first.
Recipe recipe_for_scoring(const Recipe& recipe, const RecipeOverrides& chosen = {});

/// Each annotated picture's file. Throws if any is missing.
std::vector<std::string> find_pictures(const Annotations& annotations, const std::string& folder);

struct Evaluation {
  /// Here and in `found`, a class is a place in the list of categories.
  ApReport report;
  std::vector<std::vector<Detection>> found;  ///< For each picture.
};

/// Finds boxes in the annotated pictures, which lie at `paths`, and scores them. Throws if the annotations do
/// not fit the pictures or the classes. Only the callbacks of `load` are used.
Evaluation evaluate(const Engine& engine, const Recipe& recipe, const Annotations& annotations,
                    std::span<const std::string> paths, const LoadOptions& load);

}  // namespace boxkiln
