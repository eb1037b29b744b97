#pragma once

#include <optional>

#include "backend/cuda/runtime/crew.h"
#include "backend/cuda/runtime/device.h"
#include "backend/cuda/runtime/shrinker.h"

namespace boxkiln::cuda {

/// Brings one runner's pictures within the GPU's reach. Its members need the device to be current.
class Staging {
 public:
  /// `threads` bounds those that read a picture; 0 chooses by the cores.
  Staging(const Device& device, const Stream& stream, int threads)
      : device_(device), stream_(stream), threads_(threads) {}

  /// Changes each frame to one that gives Preprocess the same result, once the stream gets that far.
  void stage(std::span<Frame> frames);

 private:
  /// Pinned memory and its twin on the device.
  struct Passage {
    void reserve(const Device& device, std::size_t wanted);

    Memory pinned;
    Memory on_device;
    std::size_t bytes = 0;
  };
  struct Slot {
    Passage pixels;
    Passage taps;
    std::optional<Shrinker> shrinker;
  };

  bool is_on_device(const Frame& frame) const;
  Frame send(const Frame& frame, Slot& slot);
  /// Returns the address of the copy.
  std::int64_t send_taps(const Frame& frame, Passage& passage);

  const Device& device_;
  const Stream& stream_;
  int threads_;
  std::shared_ptr<Crew> crew_;
  std::vector<Slot> slots_;
};

}  // namespace boxkiln::cuda
