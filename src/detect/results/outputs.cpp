#include "detect/results/outputs.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "base/lower_case.h"
#include "detect/results/output_file.h"
#include "detect/sources/file_facts.h"
#include "media/video.h"

namespace boxkiln::stream {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDrawingsMark = "/.boxkiln-drawings";

bool is_drawable(const std::string& path) {
  const std::string ending = lower_case(fs::path(path).extension());
  return ending == ".png" || ending == ".jpg" || ending == ".jpeg";
}

/// The stem itself, or else one like "stem-2". It takes few tries, however many inputs have one name.
std::string free_stem(const std::string& stem, const std::function<bool(const std::string&)>& is_taken) {
  if (!is_taken(stem)) return stem;
  const auto copy = [&](std::int64_t number) { return text("{}-{}", stem, number); };
  std::int64_t taken = 1;
  std::int64_t free = 2;
  for (; is_taken(copy(free)); free *= 2) taken = free;
  while (free - taken > 1) {
    const std::int64_t middle = (taken + free) / 2;
    (is_taken(copy(middle)) ? taken : free) = middle;
  }
  return copy(free);
}

/// The path, or one like it that is nobody else's. Folders may be shared, and are kept with a slash.
fs::path claim(SeenSet& taken, const fs::path& wanted) {
  std::string folder;
  for (const fs::path& part : wanted.parent_path()) {
    folder =
        free_stem(folder + part.string(), [&](const std::string& path) { return taken.contains(path); }) +
        '/';
    taken.insert(folder);
  }
  const std::string ending = wanted.extension();
  const auto is_taken = [&](const std::string& stem) {
    return taken.contains(stem + ending) || taken.contains(stem + ending + '/');
  };
  const std::string path = free_stem(folder + wanted.stem().string(), is_taken) + ending;
  taken.insert(path);
  return path;
}

bool holds_files(const std::string& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(".boxkiln")) return true;
  }
  return false;
}

[[noreturn]] void fail_overwriting(const std::string& path) {
  fail_input("{}: it is an input, and will not be overwritten", path);
}

void check_drawing_file(const std::string& path, const Survey& survey) {
  if (survey.inputs() > 1)
    fail_input("{}: with several sources, -o names a folder; end its name with /", path);
  if (survey.pictures == 1 && !is_drawable(path))
    fail_input("{}: a picture is drawn to a .png, .jpg or .jpeg file", path);
  if (survey.pictures == 0 && is_drawable(path))
    fail_input("{}: a video is drawn to an .mp4, .mov or .mkv file", path);
}

/// Links and lists can lead anywhere, so this looks at every input and at every file that would be made.
void check_each_input(const Outputs& outputs, const Sources& sources, SeenSet inputs) {
  SeenSet replaced;
  SourceWalk walk(sources);
  OutputNames names(outputs);
  while (std::optional<Input> input = walk.next()) {
    if (const FileFacts facts(input->path); facts.is_regular) {
      if (replaced.contains(facts.identity)) fail_overwriting(input->name);
      inputs.insert(facts.identity);
    }
    names.assign(*input);
    for (const std::string& path : {input->drawing_path, input->labels_path}) {
      const FileFacts facts(path);
      if (!facts.is_regular) continue;
      if (inputs.contains(facts.identity)) fail_overwriting(path);
      replaced.insert(facts.identity);
    }
  }
  const std::string& folder = outputs.drawing_folder;
  if (walk.has_skipped_folder() && holds_files(folder) && !FileFacts(folder + kDrawingsMark).exists()) {
    fail_input(
        "{}: it lies among the sources, and what it holds will not be overwritten; draw to a new folder",
        folder);
  }
}

}  // namespace

void Outputs::add(const std::string& path) {
  static const std::map<std::string, Format> formats{
      {".jsonl", Format::json_lines}, {".json", Format::coco}, {".csv", Format::csv}};
  const std::string ending = lower_case(fs::path(path).extension());
  const bool is_folder = ending.empty() || FileFacts(path).is_folder;
  if (const auto format = formats.find(ending); !is_folder && format != formats.end()) {
    if (!files.emplace(format->second, path).second) fail_input("{}: give one {} file at most", path, ending);
    return;
  }
  if (!is_folder && !is_drawable(path) && !is_writable_video(path)) {
    fail_input(
        "{}: the name must end in .jsonl, .json or .csv for results, .png, .jpg or .jpeg for a picture, "
        ".mp4, "
        ".mov or .mkv for a video, or / for a folder of those",
        path);
  }
  if (draws()) fail_input("{}: boxes are drawn to one file or folder at most", path);
  if (is_folder) {
    drawing_folder = path;
  } else {
    drawing_files.push_back(path);
  }
}

void OutputNames::assign(Input& input) {
  if (!input.fault.empty()) return;
  const bool is_picture = input.kind == Input::Kind::picture;
  if (!outputs_.drawing_folder.empty()) {
    fs::path wanted = input.place;
    if (!(is_picture ? is_drawable(wanted) : is_writable_video(wanted)))
      wanted.replace_extension(is_picture ? ".png" : ".mp4");
    input.drawing_path = outputs_.drawing_folder / claim(drawings_, wanted);
  }
  if (input.index < std::ssize(outputs_.drawing_files))
    input.drawing_path = outputs_.drawing_files[input.index];
  if (!outputs_.labels_folder.empty()) {
    fs::path wanted = input.place;
    if (is_picture) wanted.replace_extension(".txt");
    input.labels_path = outputs_.labels_folder / claim(labels_, wanted);
  }
}

void check_outputs(const Outputs& outputs, const Sources& sources, const Survey& survey,
                   const std::vector<std::string>& other_inputs) {
  if (outputs.drawing_files.size() == 1) check_drawing_file(outputs.drawing_files[0], survey);
  SeenSet named;
  const auto add = [&](const std::string& path) {
    if (const FileFacts facts(path); facts.is_regular || facts.is_folder) named.insert(facts.identity);
  };
  std::ranges::for_each(other_inputs, add);
  for (const std::string& name : sources.names) add(sources.located(name));
  for (const auto& [format, path] : outputs.files) {
    if (named.contains(FileFacts(path).identity)) fail_overwriting(path);
  }
  if (named.contains(FileFacts(outputs.drawing_folder).identity)) fail_overwriting(outputs.drawing_folder);
  const auto exists = [](const std::string& path) { return FileFacts(path).exists(); };
  if (holds_files(outputs.drawing_folder) || holds_files(outputs.labels_folder) ||
      std::ranges::any_of(outputs.drawing_files, exists))
    check_each_input(outputs, sources, named);
}

void make_drawing_folder(const Outputs& outputs, const Sources& sources) {
  if (outputs.drawing_folder.empty() || holds_files(outputs.drawing_folder)) return;
  make_folder(outputs.drawing_folder);
  SeenSet above;
  for (std::string folder = outputs.drawing_folder; above.insert(FileFacts(folder).identity);)
    folder += "/..";
  const auto walks_to_it = [&](const std::string& name) {
    const std::string start = has_wildcards(name) ? start_of_pattern(name) + '.' : name;
    const FileFacts facts(FileFacts(name).exists() ? name : start);
    return facts.is_folder && above.contains(facts.identity);
  };
  if (std::ranges::any_of(sources.names, walks_to_it))
    replace_file(outputs.drawing_folder + kDrawingsMark, "");
}

}  // namespace boxkiln::stream
