#include "formats/calibration_cache.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>

#include "base/fail.h"
#include "base/files.h"

// The first line is like "TRT-8601-EntropyCalibration2", and each other like "input_1: 3c010a14": a name, and
// the bits of a float32 in hexadecimal.
namespace boxkiln {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kBlanks = " \t\r";

std::string_view trimmed(std::string_view part) {
  part.remove_prefix(std::min(part.find_first_not_of(kBlanks), part.size()));
  return part.substr(0, part.find_last_not_of(kBlanks) + 1);
}

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  return trimmed(line);
}

void expect_header(std::string_view line) {
  if (!line.starts_with("TRT-")) {
    fail_input(
        "it is not a TensorRT calibration cache, whose first line is like TRT-8601-EntropyCalibration2");
  }
  if (line.find("Legacy") != std::string_view::npos)
    fail_unsupported("it is from TensorRT's legacy calibrator; calibrate again with entropy or min-max");
}

float parse_step(std::string_view digits) {
  constexpr std::size_t kDigits = 8;
  std::uint32_t bits = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, bits, 16);
  // Leading zeros are left out, so only 0 is rightly shorter. Any other has been cut off.
  if (error != std::errc() || end != last || (digits.size() != kDigits && bits != 0))
    fail_input("its scale is not {} hexadecimal digits", kDigits);
  const auto step = std::bit_cast<float>(bits);
  if (!std::isfinite(step) || step < 0) fail_input("its scale is {}", step);
  return step;
}

void add_entry(std::string_view line, std::map<std::string, float>& steps) {
  // Names may hold colons, as in "input_1:0".
  const std::size_t colon = line.rfind(':');
  if (colon == std::string_view::npos || colon == 0) fail_input("expected NAME: SCALE");
  const std::string name(trimmed(line.substr(0, colon)));
  const float step =
      with_subject(text("tensor '{}'", name), [&] { return parse_step(trimmed(line.substr(colon + 1))); });
  if (steps.emplace(name, step).first->second != step)
    fail_input("tensor '{}' has another scale already", name);
}

}  // namespace

std::map<std::string, float> read_calibration_cache(const std::string& path) {
  const std::string contents = read_file(path);
  return with_subject(path, [&] {
    std::string_view rest = contents;
    if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
    // Programs that write it from a C string may leave the terminator.
    rest = rest.substr(0, rest.find_last_not_of('\0') + 1);
    expect_header(take_line(rest));
    std::map<std::string, float> steps;
    for (int number = 2; !rest.empty(); ++number) {
      const std::string_view line = take_line(rest);
      if (!line.empty()) with_subject(text("line {}", number), [&] { add_entry(line, steps); });
    }
    if (steps.empty()) fail_input("it holds no scales");
    return steps;
  });
}

}  // namespace boxkiln
