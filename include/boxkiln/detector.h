#pragma once

#include <memory>
#include <span>
#include <vector>

#include "boxkiln/detection.h"
#include "boxkiln/image_view.h"
#include "boxkiln/recipe.h"

namespace boxkiln {

class Engine;

/// Finds objects in pictures. Resizing, the network, decoding and suppression run on the engine's device.
/// It keeps what it needs of the engine alive. Not thread-safe: give each thread its own.
class Detector {
 public:
  /// Uses the recipe that the engine stores, or else the one that it recognises, which it reports as notices.
  /// Throws, saying what it needs, if none fits or several do.
  explicit Detector(const Engine& engine);
  Detector(const Engine& engine, const Recipe& recipe);
  Detector(Detector&&) noexcept;
  Detector& operator=(Detector&&) noexcept;
  ~Detector();

  const Recipe& recipe() const;

  /// Best first, clipped to the picture. Throws if a score or one of these boxes is NaN or infinite.
  std::vector<Detection> detect(const ImageView& image);
  /// One list for each picture. Any number may come: they run in batches as large as the engine allows.
  std::vector<std::vector<Detection>> detect(std::span<const ImageView> images);

 private:
  friend struct DetectorAccess;
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace boxkiln
