#pragma once

#include "backend/cuda/runtime/device.h"
#include "backend/jpeg_decoder.h"

namespace boxkiln::cuda {

/// Throws if nvJPEG is missing, or the GPU has no JPEG engines.
std::unique_ptr<JpegDecoder> make_jpeg_decoder(const Device& device);

}  // namespace boxkiln::cuda
