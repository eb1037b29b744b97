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
  /// What the last `detect` or `prepare` used. The runner can `time` and `profile` the last `detect` while
  /// its pictures are alive.
  static const Program& program(const Detector& detector);
  static Runner& runner(Detector& detector);
  static const Decoder& decoder(const Detector& detector);
};

}  // namespace boxkiln
