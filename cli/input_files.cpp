#include "input_files.h"

#include <algorithm>

#include "base/convert.h"
#include "engine/engine_state.h"
#include "formats/npy.h"

namespace boxkiln::cli {
namespace {

/// The file for each of the engine's inputs, from arguments of the form NAME=FILE.
std::vector<std::string> match_files(const Engine& engine, const std::vector<std::string>& arguments) {
  const std::vector<TensorInfo>& inputs = engine.inputs();
  std::vector<std::string> files(inputs.size());
  for (const std::string& argument : arguments) {
    const auto named = std::ranges::find_if(
        inputs, [&](const TensorInfo& input) { return argument.starts_with(input.name + "="); });
    const bool lone = inputs.size() == 1 && argument.find('=') == std::string::npos;
    if (named == inputs.end() && !lone)
      fail_input("--input {} names none of its inputs: {}", argument,
                 join(names_of(engine.state().graph().inputs)));
    const std::size_t index = lone ? 0 : named - inputs.begin();
    if (!files[index].empty()) fail_input("input '{}' is given twice", inputs[index].name);
    files[index] = lone ? argument : argument.substr(inputs[index].name.size() + 1);
  }
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (files[index].empty())
      fail_input("input '{0}' is missing: give --input {0}=FILE.npy", inputs[index].name);
  }
  return files;
}

Tensor read_input(const std::string& path, const TensorInfo& input) {
  const Tensor tensor = read_npy(path);
  const ShapeRange range{input.shape, input.min_shape, input.max_shape};
  const bool convertible =
      tensor.type() == input.type || (is_floating(tensor.type()) && is_floating(input.type));
  if (!convertible || !range.contains(tensor.shape())) {
    fail_input("{}: it holds {}, but input '{}' takes {} {}", path, to_string(type_of(tensor)), input.name,
               name_of(input.type), range.describe());
  }
  return convert(tensor, input.type);
}

}  // namespace

InputFiles read_input_files(const ModelOptions& model, const Engine& engine,
                            const std::vector<std::string>& arguments) {
  InputFiles files;
  files.paths = with_subject(model.model(), [&] { return match_files(engine, arguments); });
  for (std::string& path : files.paths) path = model.locate(path);
  for (std::size_t index = 0; index < files.paths.size(); ++index)
    files.tensors.push_back(read_input(files.paths[index], engine.inputs()[index]));
  return files;
}

}  // namespace boxkiln::cli
