#pragma once

#include "check/compare_tensors.h"

namespace boxkiln {

/// Rounding to 8 bits moves single values far, and layers pass that on. So an output is judged as a whole:
/// its distance from the reference's is set against how far that moves when the reference is given another
/// picture.
struct Yardstick {
  std::string_view other_picture;  ///< For messages.
  void (*change)(std::span<double> picture, bool is_integer);
  double factor;  ///< The distance may be this many times that movement.

  /// The inputs with their pictures changed.
  std::vector<Tensor> changed(Tensors inputs) const;
  /// Judges anew an output that is outside its tolerance. `moved` compares the reference with itself.
  void judge(TensorComparison& output, const TensorComparison& moved, double allowed_anyway) const;
};

/// Against a float model: the error must be small beside what the picture contributes.
extern const Yardstick kCalibratedYardstick;
/// Against a model that rounds in the same places: one level that falls otherwise soon changes the rounding
/// of all that follows, but by no more than the faintest noise does.
extern const Yardstick kQuantisedModelYardstick;

}  // namespace boxkiln
