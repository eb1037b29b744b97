#include "backend/jpeg_decoder.h"

#include "backend/backend.h"
#include "base/fail.h"

namespace boxkiln {

std::unique_ptr<JpegDecoder> Backend::make_jpeg_decoder() const {
  fail_system("{} has no hardware for JPEG files", info().id);
}

}  // namespace boxkiln
