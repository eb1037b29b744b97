#pragma once

#include "boxkiln/detector.h"
#include "boxkiln/engine.h"
#include "detect/pipeline/item.h"

namespace boxkiln::stream {

/// One thread's Detector, for batches that may be short, of mixed sizes, or have a bad picture in them.
class BatchDetector {
 public:
  /// With any but the first, the usual shape is planned at once, so that a recipe that does not fit is one
  /// error and not one for each picture.
  enum class Batches {
    one_picture,
    as_they_come,
    padded,  ///< Each size of batch would take a plan of its own, which may round differently.
  };

  BatchDetector(const Engine& engine, Batches batches);
  /// Another, which shares this one's plans and weights.
  BatchDetector twin() const;

  const Engine& engine() const { return engine_; }
  /// The working memory of the usual shape; 0 if there is none.
  std::size_t arena_bytes() const;
  /// Gives each item its detections or a fault. It throws only for a fault of the system.
  void detect(const Items& items);

 private:
  BatchDetector(Engine engine, Detector detector);
  void detect_alone(Item& item);

  Engine engine_;
  Detector detector_;
  bool pads_ = false;
  bool is_prepared_ = false;
};

}  // namespace boxkiln::stream
