#include "build/preset_names.h"

#include "base/fail.h"
#include "recipe/recognition/recognize.h"

namespace boxkiln {

Recipe with_names_of(const ModelSource& source, const Recipe& preset, const LoadOptions& load) {
  try {
    return with_own_names(preset, source.contents.notes);
  } catch (const Error& error) {
    if (load.notice) load.notice(text("{}: going on without its class names: {}", source.name, error.what()));
    return preset;
  }
}

}  // namespace boxkiln
