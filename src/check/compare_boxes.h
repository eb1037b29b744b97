#pragma once

#include <optional>
#include <span>
#include <vector>

#include "boxkiln/detection.h"

namespace boxkiln {

struct BoxTolerance {
  float score_margin = 0.03F;
  float least_iou = 0.9F;
};

/// A box of the reference, of the engine, or of both.
struct BoxComparison {
  enum class Verdict {
    same,            ///< The same class, and an IoU and scores within the tolerance.
    near_threshold,  ///< Only one side has it, and its score is within the margin of the threshold.
    near_tie,        ///< Suppression kept one of two overlapping boxes with nearly equal scores.
    different,
  };
  std::optional<Detection> reference;
  std::optional<Detection> engine;
  Verdict verdict = Verdict::different;
};

std::vector<BoxComparison> compare_boxes(std::span<const Detection> reference,
                                         std::span<const Detection> engine, float score_threshold,
                                         BoxTolerance tolerance = {});

}  // namespace boxkiln
