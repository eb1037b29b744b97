#pragma once

#include <string>
#include <variant>

#include "check/average_precision.h"

// COCO's JSON: annotations in, results out.
namespace boxkiln {

using PictureId = std::variant<std::int64_t, std::string>;

struct Category {
  std::int64_t id = 0;
  std::string name;
  std::int64_t boxes = 0;  ///< Crowds are left out.
};

struct AnnotatedPicture {
  PictureId id;
  std::string file_name;
  std::int64_t width = 0;  ///< 0 if the size is not given.
  std::int64_t height = 0;
  /// Each class is a place in the list of categories.
  std::vector<TrueBox> truth;
};

/// Both lists are in the order of their ids.
struct Annotations {
  std::string path;
  std::vector<Category> categories;
  std::vector<AnnotatedPicture> pictures;
  std::vector<std::string> notices;  ///< What is odd in the file, but can be scored.
};

/// Throws, naming the file and the entry, unless it is whole, agrees with itself and has a box to find.
Annotations read_annotations(const std::string& path);

/// `found` has a list for each picture, with classes like those of its truth.
std::string encode_results(const Annotations& annotations, std::span<const std::vector<Detection>> found);

}  // namespace boxkiln
