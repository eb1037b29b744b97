#include "detect/results/checkpoint.h"

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "detect/sources/file_facts.h"

namespace boxkiln::stream {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileMark, bytes, tail_hash)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(VideoPlace, next_frame, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Checkpoint, identity, inputs, inputs_hash, videos, files, results,
                                   failures, boxes, classes, is_finished)

// A line of JSON, and a line with its hash.
std::string encode(const Checkpoint& checkpoint) {
  const std::string line =
      nlohmann::json(checkpoint).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  return text("{}\n{}\n", line, hash_of(line));
}

std::optional<Checkpoint> read_checkpoint(const std::string& path) {
  if (!FileFacts(path).exists()) return std::nullopt;
  const std::string contents = read_file(path);
  const std::string line = contents.substr(0, contents.find('\n'));
  try {
    if (contents == text("{}\n{}\n", line, hash_of(line)))
      return nlohmann::json::parse(line).get<Checkpoint>();
  } catch (const nlohmann::json::exception&) {
    fail_input("{}: cannot resume: another version of Boxkiln wrote it; start again without --resume", path);
  }
  fail_input("{}: cannot resume: it is damaged; start again without --resume", path);
}

}  // namespace boxkiln::stream
