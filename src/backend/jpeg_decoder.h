#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "boxkiln/image_view.h"

namespace boxkiln {

/// Pixels in a device's memory, which a Detector on that device takes as they are.
struct DevicePicture {
  ImageView view;
  std::shared_ptr<const void> memory;  ///< May be released on any thread, and after its decoder.
};

/// A device's own hardware for JPEG files. One thread's, though several may work at once.
class JpegDecoder {
 public:
  virtual ~JpegDecoder() = default;
  /// Gives complete pictures as they are stored, whatever their orientation tags say. It leaves empty those
  /// that the host has to decode: forms that the hardware lacks, and files that it finds damaged.
  /// Some tens of files at a time keep it busy.
  virtual std::vector<std::optional<DevicePicture>> decode(std::span<const std::string_view> files) = 0;
};

}  // namespace boxkiln
