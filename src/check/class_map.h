#pragma once

#include "check/coco_files.h"

namespace boxkiln {

/// What is known of a detector's classes.
struct ModelClasses {
  std::vector<std::string> labels;
  std::int64_t count = 0;  ///< 0 if the network does not show it.
  /// The built-in set that the labels came from, if they are only a default.
  std::string label_set;
  bool begins_with_background = false;
};

/// Which category each of a detector's classes stands for: by name, or by order if they have no names.
class ClassMap {
 public:
  /// Throws unless each category that has boxes gets one class, beyond doubt.
  ClassMap(const ModelClasses& model, std::span<const Category> categories);

  /// A place in the list of categories; empty if the class is not annotated. Throws for a class that the
  /// model was not thought to have.
  std::optional<int> category_of(int class_id) const;
  /// What a user should know of how they were paired.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  void pair_by_name(const ModelClasses& model, std::span<const Category> categories);
  void pair_by_number(const ModelClasses& model, std::span<const Category> categories);

  std::int64_t classes_ = 0;
  std::map<std::int64_t, int> categories_;
  std::vector<std::string> notices_;
};

}  // namespace boxkiln
