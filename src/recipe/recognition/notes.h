#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace boxkiln {

/// What a model says of itself: entries of its metadata, and the files beside it, by name.
using ModelNotes = std::map<std::string, std::string>;

/// The files that exporters write beside a model. One of that name counts only if it holds one of the words.
struct SideFile {
  std::string_view name;
  std::array<std::string_view, 2> words;
};
inline constexpr std::array kSideFiles{
    SideFile{"config.json", {"\"model_type\"", "\"id2label\""}},
    SideFile{"preprocessor_config.json", {"\"", "{"}},
    SideFile{"inference.yml", {"Preprocess", "label_list"}},
    SideFile{"infer_cfg.yml", {"Preprocess", "label_list"}},
    SideFile{"pipeline.json", {"\"transforms\"", "\"Transform\""}},
};

/// The folder of a model's path, and the one above if that is called "onnx", as on the Hugging Face hub.
std::vector<std::string> folders_beside(const std::string& model);

/// Only what recognition reads is kept, since an engine stores it.
ModelNotes gather_notes(const std::string& model, const std::string& producer, const ModelNotes& metadata);

}  // namespace boxkiln
