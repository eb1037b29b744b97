#pragma once

#include "backend/backend.h"
#include "boxkiln/detector.h"

namespace boxkiln {

class Decoder;

/// What the tools need of a Detector beyond its public face.
struct DetectorAccess {
  /// Compiles for the engine's tuned shapes without running, which puts the choices in its plan store.
  /// False if the input's size depends on the picture and the engine names none.
  static bool prepare(Detector& detector);
  /// A detector for another thread. Each shape is compiled once for both, and they share its weights.
  static Detector twin(const Detector& detector);
  /// As `detect`, but pictures that need the same input size share a batch wherever they stand. With `pads`,
  /// every batch is the one that the engine is tuned for.
  static std::vector<std::vector<Detection>> detect_by_size(Detector& detector,
                                                            std::span<const ImageView> images, bool pads);
  /// What the last `detect` or `prepare` used. The runner can `time` and `profile` the last `detect` while
  /// its pictures are alive.
  static const Program& program(const Detector& detector);
  static Runner& runner(Detector& detector);
  static const Decoder& decoder(const Detector& detector);
};

}  // namespace boxkiln
