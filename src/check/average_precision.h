#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "boxkiln/detection.h"

namespace boxkiln {

/// A box as COCO writes it.
struct Extent {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
};

Extent extent_of(const Box& box);

/// An object that a detector should find.
struct TrueBox {
  int class_id = 0;
  Extent extent;
  double area = 0;  ///< Decides whether it is small, medium or large. COCO gives that of its outline.
  /// A region of many objects. It need not be found, and what is found inside it is not held against anyone.
  bool is_crowd = false;
};

/// For scoring one detector against another.
TrueBox as_truth(const Detection& detection);

/// Each is from 0 to 1.
struct ApFigures {
  double ap = 0;  ///< The mean over IoUs of 0.50, 0.55 and so on to 0.95.
  double ap50 = 0;
  double ap75 = 0;
};

/// A figure is the mean over the classes that have something to find, and is empty if none has.
struct ApReport {
  std::optional<ApFigures> all;
  std::optional<ApFigures> small;   ///< Up to 32x32 pixels.
  std::optional<ApFigures> medium;  ///< Up to 96x96.
  std::optional<ApFigures> large;
  std::map<int, ApFigures> classes;
};

/// COCO's average precision of boxes. It keeps a few bytes for each detection.
class AveragePrecision {
 public:
  /// One picture, of whose detections the best 100 of each class count. Among equal scores, those that
  /// came earlier rank higher.
  void add(std::span<const TrueBox> truth, std::span<const Detection> found);
  ApReport report() const;

 private:
  static constexpr std::size_t kSizes = 4;

  /// A detection's fate, for each range of sizes, with one bit for each IoU.
  struct Outcome {
    float score = 0;
    std::array<std::uint16_t, kSizes> right{};
    std::array<std::uint16_t, kSizes> wrong{};
  };
  struct Tally {
    std::array<std::int64_t, kSizes> wanted{};
    std::vector<Outcome> outcomes;

    void add(std::span<const TrueBox> truth, std::span<const Detection> ranked);
    /// The outcomes must be in order, best first.
    double precision(std::size_t size, int level) const;
  };

  std::map<int, Tally> tallies_;
};

}  // namespace boxkiln
