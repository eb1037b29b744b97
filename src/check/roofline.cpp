#include "check/roofline.h"

namespace boxkiln {

std::optional<Floor> floor_of(const StepInfo& step, const PeakRates& peaks) {
  if (step.bytes == 0 && step.multiply_adds == 0) return std::nullopt;
  // A step that only stores FP16 computes in FP32.
  double rate = peaks.fp32;
  if (step.precision == name_of(Precision::tf32)) rate = peaks.tf32;
  if (step.precision == name_of(Precision::fp16)) rate = peaks.fp16;
  if (step.precision == name_of(Precision::int8)) rate = peaks.int8;
  if (rate == 0 && step.multiply_adds > 0) return std::nullopt;
  const double computing = rate > 0 ? 1000 * static_cast<double>(step.multiply_adds) / rate : 0;
  const double moving = 1000 * static_cast<double>(step.bytes) / peaks.bytes;
  return computing > moving ? Floor{computing, "compute"} : Floor{moving, "memory"};
}

}  // namespace boxkiln
