#include "detect/pipeline/batch_detector.h"

#include "base/fail.h"
#include "detect/detector_access.h"

namespace boxkiln::stream {

BatchDetector::BatchDetector(Engine engine, Detector detector)
    : engine_(std::move(engine)), detector_(std::move(detector)) {}

BatchDetector::BatchDetector(const Engine& engine, Batches batches)
    : BatchDetector(engine, Detector(engine)) {
  pads_ = batches == Batches::padded;
  is_prepared_ = batches != Batches::one_picture && DetectorAccess::prepare(detector_);
}

BatchDetector BatchDetector::twin() const {
  BatchDetector twin(engine_, DetectorAccess::twin(detector_));
  twin.pads_ = pads_;
  twin.is_prepared_ = is_prepared_ && DetectorAccess::prepare(twin.detector_);
  return twin;
}

std::size_t BatchDetector::arena_bytes() const {
  return is_prepared_ ? DetectorAccess::program(detector_).arena_bytes() : 0;
}

void BatchDetector::detect(const Items& items) {
  std::vector<ImageView> views;
  for (const std::unique_ptr<Item>& item : items) views.push_back(item->view);
  try {
    std::vector<std::vector<Detection>> found = DetectorAccess::detect_by_size(detector_, views, pads_);
    for (std::size_t index = 0; index < items.size(); ++index)
      items[index]->detections = std::move(found[index]);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system) throw;
    for (const std::unique_ptr<Item>& item : items) detect_alone(*item);
  }
}

void BatchDetector::detect_alone(Item& item) {
  try {
    // If no batch has been planned, it may be planning one that failed.
    item.detections = DetectorAccess::detect_by_size(detector_, {&item.view, 1}, pads_ && is_prepared_)[0];
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system) throw;
    const std::string frame = item.kind == Item::Kind::frame ? text(", frame {}", item.frame) : "";
    item.fault = text("{}{}: {}", item.input->name, frame, error.what());
  }
}

}  // namespace boxkiln::stream
