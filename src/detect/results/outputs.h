#pragma once

#include <map>

#include "detect/sources/survey.h"

namespace boxkiln::stream {

enum class Format { json_lines, coco, csv };

/// Where results go.
struct Outputs {
  std::map<Format, std::string> files;
  std::string labels_folder;  ///< For YOLO's text files.
  std::string drawing_folder;
  std::vector<std::string> drawing_files;  ///< Instead of a folder: one for each input.

  /// Adds a path as what its ending says. Throws if that is unknown, or has a path already.
  void add(const std::string& path);
  bool draws() const { return !drawing_folder.empty() || !drawing_files.empty(); }
  bool is_empty() const { return files.empty() && labels_folder.empty() && !draws(); }
};

/// Gives each input the paths of its own outputs. No two get the same, and the same inputs in the same order
/// get the same paths.
class OutputNames {
 public:
  explicit OutputNames(Outputs outputs) : outputs_(std::move(outputs)) {}
  void assign(Input& input);

 private:
  Outputs outputs_;
  SeenSet drawings_;
  SeenSet labels_;
};

/// Throws if the outputs do not suit the sources, or would replace one of them or of `other_inputs`.
void check_outputs(const Outputs& outputs, const Sources& sources, const Survey& survey,
                   const std::vector<std::string>& other_inputs);

/// Makes the folder. One that lies among the sources is marked, so that later runs know its pictures for
/// ours.
void make_drawing_folder(const Outputs& outputs, const Sources& sources);

}  // namespace boxkiln::stream
