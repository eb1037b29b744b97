#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "base/lower_case.h"
#include "media/video.h"

namespace boxkiln {
namespace {

constexpr unsigned kV4l2Major = 81;
constexpr std::array kVideoExtensions{".264",  ".265",  ".3gp",  ".asf", ".avi",  ".dav", ".flv",
                                      ".h264", ".h265", ".hevc", ".ivf", ".m2ts", ".m4v", ".mjpeg",
                                      ".mjpg", ".mkv",  ".mov",  ".mp4", ".mpeg", ".mpg", ".mts",
                                      ".mxf",  ".ogv",  ".ts",   ".vob", ".webm", ".wmv", ".y4m"};
constexpr std::array kSecretWords{"pass", "pw",   "user", "usr",    "login",     "token",
                                  "key",  "auth", "sig",  "secret", "credential"};

std::string extension_of(const std::string& path) {
  return lower_case(std::filesystem::path(path).extension());
}

/// Where "://" ends, or 0 for what is not a URL.
std::size_t after_scheme(const std::string& source) {
  const std::size_t colon = source.find("://");
  if (colon == 0 || colon == std::string::npos) return 0;
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  return std::all_of(source.begin(), source.begin() + colon, is_letter) ? colon + 3 : 0;
}

bool is_camera(const std::string& source) {
  if (!source.starts_with("/dev/")) {
    // A folder of a million pictures is not worth a million more system calls.
    if (!extension_of(source).empty()) return false;
  } else if (source.starts_with("/dev/video") || source.starts_with("/dev/v4l/")) {
    return true;
  }
  struct stat status {};
  return ::stat(source.c_str(), &status) == 0 && S_ISCHR(status.st_mode) &&
         major(status.st_rdev) == kV4l2Major;
}

/// Where the host starts. People leave "/", "?" and "@" unescaped in passwords, so any "@" may end a login,
/// unless there is no sign of one, or the "@" is in a parameter of what looks like a proper URL.
std::size_t after_login(const std::string& address) {
  const std::size_t path = address.find_first_of("/?#");
  const std::size_t sign = address.find_first_of(":@");
  if (sign >= path) return 0;
  const std::size_t before_port = address.find_last_of(":@]", path);
  const bool is_proper =
      address[before_port] != ':' || address.find_first_not_of("0123456789", before_port + 1) == path;
  const std::size_t at = address.rfind('@', is_proper ? address.find('=', path) : std::string::npos);
  return at == std::string::npos ? 0 : at + 1;
}

/// Cameras take "?user=a&password=b", and some the same in their path: "/user=a_password=b_channel=1".
std::string without_secret_values(std::string url) {
  std::size_t name = 0;
  for (std::size_t equals = url.find('='); equals != std::string::npos; equals = url.find('=', name)) {
    const std::size_t separator = url.find_last_of("/?&;", equals);
    if (separator != std::string::npos) name = std::max(name, separator + 1);
    const std::string word = lower_case(url.substr(name, equals - name));
    const auto is_in_word = [&](const char* secret) { return word.find(secret) != std::string::npos; };
    name = equals + 1;
    if (std::ranges::any_of(kSecretWords, is_in_word)) url.replace(name, url.find('&', name) - name, "***");
  }
  return url;
}

}  // namespace

SourceKind kind_of_source(const std::string& source) {
  if (after_scheme(source) != 0) return SourceKind::stream;
  if (std::ranges::count(kVideoExtensions, extension_of(source)) > 0) return SourceKind::video_file;
  return is_camera(source) ? SourceKind::camera : SourceKind::other;
}

std::string public_name(const std::string& source) {
  const std::size_t start = after_scheme(source);
  if (start == 0) return source;
  const std::string address = source.substr(start);
  return source.substr(0, start) + without_secret_values(address.substr(after_login(address)));
}

bool is_writable_video(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".mp4" || extension == ".mov" || extension == ".mkv";
}

}  // namespace boxkiln
