#include "build/hub.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/fail.h"
#include "base/files.h"
#include "boxkiln/retry.h"
#include "build/http.h"
#include "recipe/recognition/notes.h"

namespace boxkiln {
namespace {

namespace fs = std::filesystem;

constexpr std::array kUsualFiles{"model.onnx", "onnx/model.onnx"};
/// What exporters append to a model's name, to name its external weights.
constexpr std::array kWeightSuffixes{"_data", ".data"};
constexpr std::int64_t kKibibyte = 1024;

std::string variable_or(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

/// Whether a path stays below the folder that it is joined to.
bool is_plain_path(const std::string& path) {
  const std::string fenced = "/" + path + "/";
  return std::ranges::none_of(std::array{"//", "/./", "/../"},
                              [&](const char* part) { return fenced.find(part) != std::string::npos; });
}

std::string escape_for_url(const std::string& path) {
  std::string escaped;
  for (const unsigned char byte : path) {
    const bool plain = (byte < 128 && std::isalnum(byte) != 0) ||
                       std::string_view("-._~/").find(byte) != std::string_view::npos;
    escaped += plain ? std::string(1, byte) : text("%{:02X}", byte);
  }
  return escaped;
}

/// Whether an HTTP status blames the moment, not the request.
bool may_pass(long status) {
  return status == 408 || status == 429 || status >= 500;
}

class Repository {
 public:
  Repository(std::string name, const LoadOptions& load) : name_(std::move(name)), load_(load) {
    while (endpoint_.ends_with('/')) endpoint_.pop_back();
    folder_ = fs::path(cache_directory()) / "hub" / hash_of(endpoint_).substr(0, 8) / name_;
  }

  std::string fetch(const std::string& file) const {
    if (!is_cached(file) && !download(file)) {
      fail_input("{} has no file {} in {}; a private repository needs HF_TOKEN", endpoint_, file, name_);
    }
    fetch_side_files(file);
    return path_of(file);
  }

  std::string fetch_default() const {
    const fs::path record = folder_ / "default";
    std::error_code ignored;
    if (fs::is_regular_file(record, ignored)) {
      if (const std::string file = read_file(record); is_cached(file)) return fetch(file);
    }
    const auto usual = std::ranges::find_if(
        kUsualFiles, [&](const char* file) { return is_cached(file) || download(file); });
    const std::string file = usual != kUsualFiles.end() ? *usual : only_model();
    std::string path = fetch(file);
    write_file(record, file);
    return path;
  }

 private:
  std::string path_of(const std::string& file) const { return folder_ / "files" / file; }

  bool is_cached(const std::string& file) const {
    std::error_code ignored;
    return is_plain_path(file) && fs::is_regular_file(path_of(file), ignored);
  }

  /// Empty if the hub does not have it, or will not say.
  std::optional<std::string> get(const std::string& path, bool show_progress) const {
    HttpRequest request{endpoint_ + "/" + escape_for_url(path), variable_or("HF_TOKEN", "")};
    if (show_progress && load_.progress) {
      request.progress = [&](std::int64_t received, std::int64_t total) {
        if (total >= kKibibyte * kKibibyte)
          load_.progress("downloading KiB", received / kKibibyte, total / kKibibyte);
      };
    }
    HttpResponse response;
    const auto fail_with_status = [&] {
      fail_system("cannot download {}: HTTP status {}", request.url, response.status);
    };
    const auto ask = [&] {
      response = http_get(request);
      if (may_pass(response.status)) fail_with_status();
    };
    retry(ask, {.notice = load_.notice});
    if (response.status == 401 || response.status == 403 || response.status == 404) return std::nullopt;
    if (response.status != 200) fail_with_status();
    return std::move(response.body);
  }

  /// The model is written last, so that a cached one always has its weights beside it.
  bool download(const std::string& file) const {
    const std::string remote = name_ + "/resolve/main/" + file;
    const std::optional<std::string> model = get(remote, true);
    if (!model) return false;
    for (const char* suffix : kWeightSuffixes) {
      if (model->find(fs::path(file).filename().string() + suffix) == std::string::npos) continue;
      if (const auto weights = get(remote + suffix, true)) write_file(path_of(file + suffix), *weights);
    }
    write_file(path_of(file), *model);
    if (load_.notice) load_.notice(text("downloaded {}/{} to {}", name_, file, path_of(file)));
    return true;
  }

  /// Once for each folder. A model that is already here stays usable while the hub cannot be reached.
  void fetch_side_files(const std::string& model) const {
    for (const fs::path folder : folders_beside(model)) {
      const fs::path record = folder_ / "looked_in" / hash_of(folder.string());
      std::error_code ignored;
      if (fs::exists(record, ignored)) continue;
      try {
        for (const SideFile& side : kSideFiles) {
          const std::string file = folder / side.name;
          if (const auto contents = get(name_ + "/resolve/main/" + file, false))
            write_file(path_of(file), *contents);
        }
        write_file(record, folder.string());
      } catch (const Error& error) {
        if (load_.notice)
          load_.notice(text("going on without the files that describe the model: {}", error.what()));
        return;
      }
    }
  }

  std::string only_model() const {
    const std::optional<std::string> answer = get("api/models/" + name_, false);
    if (!answer) fail_input("{} has no repository {}; a private one needs HF_TOKEN", endpoint_, name_);
    std::vector<std::string> models;
    try {
      const nlohmann::json listing = nlohmann::json::parse(*answer);
      for (const nlohmann::json& sibling : listing.at("siblings")) {
        const auto file = sibling.at("rfilename").get<std::string>();
        if (file.ends_with(".onnx") && is_plain_path(file)) models.push_back(file);
      }
    } catch (const nlohmann::json::exception&) {
      fail_system("{} did not answer with a list of files: name one, as in hf://{}/FILE", endpoint_, name_);
    }
    if (models.empty()) fail_input("the repository has no ONNX file");
    if (models.size() > 1)
      fail_input("name one of its ONNX files, as in hf://{}/FILE: {}", name_, join(models));
    return models[0];
  }

  std::string name_;
  const LoadOptions& load_;
  std::string endpoint_ = variable_or("HF_ENDPOINT", "https://huggingface.co");
  fs::path folder_;
};

}  // namespace

std::string fetch_from_hub(const std::string& address, const LoadOptions& load) {
  std::string path = address.substr(kHubScheme.size());
  if (path.ends_with('/')) path.pop_back();
  const std::size_t owner_end = path.find('/');
  if (owner_end == std::string::npos || !is_plain_path(path)) fail_input("expected hf://OWNER/NAME[/FILE]");
  const std::size_t name_end = path.find('/', owner_end + 1);
  const Repository repository(path.substr(0, name_end), load);
  return name_end == std::string::npos ? repository.fetch_default()
                                       : repository.fetch(path.substr(name_end + 1));
}

}  // namespace boxkiln
