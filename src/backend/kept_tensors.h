#pragma once

#include <set>
#include <string>

namespace boxkiln {

/// What an fp16 engine keeps in FP32 beyond what analysis finds, by the names of tensors.
struct KeptTensors {
  std::set<std::string> pinned;    ///< A user asked for the layers that make these.
  std::set<std::string> measured;  ///< Sample pictures took these out of FP16's range.

  bool operator==(const KeptTensors&) const = default;
};

}  // namespace boxkiln
