#include "backend/cuda/runtime/staging.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fail.h"
#include "graph/ops/tap_table.h"

namespace boxkiln::cuda {
namespace {

/// One band travels while the next is written.
constexpr std::int64_t kBandBytes = 1 << 20;
constexpr std::int64_t kRowsInTask = 8;

}  // namespace

void Staging::stage(std::span<Frame> frames) {
  if (!crew_) crew_ = Crew::shared(threads_);
  slots_.resize(std::max(slots_.size(), frames.size()));
  for (std::size_t index = 0; index < frames.size(); ++index) {
    Frame& frame = frames[index];
    if (!is_on_device(frame)) frame = send(frame, slots_[index]);
    if (frame.taps != 0) frame.taps = send_taps(frame, slots_[index].taps);
  }
}

void Staging::Passage::reserve(const Device& device, std::size_t wanted) {
  if (wanted <= bytes) return;
  // Freeing waits for all that the GPU is doing, so pictures that grow a little must not cause it.
  wanted = std::max(wanted, bytes + bytes / 2);
  pinned = allocate_pinned(device, wanted);
  on_device = allocate_on_device(device, wanted);
  bytes = wanted;
}

std::int64_t Staging::send_taps(const Frame& frame, Passage& passage) {
  const std::span<const std::byte> table = std::as_bytes(TapTable(frame.taps).numbers());
  passage.reserve(device_, table.size());
  std::memcpy(passage.pinned.get(), table.data(), table.size());
  stream_.upload(address_of(passage.on_device), std::span(passage.pinned.get(), table.size()));
  return static_cast<std::int64_t>(address_of(passage.on_device));
}

bool Staging::is_on_device(const Frame& frame) const {
  unsigned type = 0;
  int ordinal = 0;
  std::array wanted{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, 2> answers{&type, &ordinal};
  CUDA_CALL(cuPointerGetAttributes, wanted.size(), wanted.data(), answers.data(), frame.address);
  if (type != CU_MEMORYTYPE_DEVICE) return false;
  if (ordinal != device_.ordinal)
    fail_input("a picture is in the memory of cuda:{}, but the engine runs on cuda:{}", ordinal,
               device_.ordinal);
  return true;
}

Frame Staging::send(const Frame& frame, Slot& slot) {
  const bool shrinks = Shrinker::pays_for(frame);
  if (shrinks && !(slot.shrinker && slot.shrinker->fits(frame))) slot.shrinker.emplace(frame);
  Frame sent = frame;
  if (shrinks) {
    sent.width = frame.content_width;
    sent.height = frame.content_height;
  }
  sent.stride = 3 * sent.width;
  slot.pixels.reserve(device_, sent.stride * sent.height);
  sent.address = static_cast<std::int64_t>(address_of(slot.pixels.on_device));

  const auto write_row = [&](std::int64_t y) {
    auto* to = reinterpret_cast<std::uint8_t*>(slot.pixels.pinned.get()) + y * sent.stride;
    if (shrinks) return slot.shrinker->write_row(frame, static_cast<int>(y), to);
    std::memcpy(to, reinterpret_cast<const std::uint8_t*>(frame.address) + y * frame.stride, sent.stride);
  };
  const std::int64_t band_rows = ceil_div(kBandBytes, sent.stride);
  for (std::int64_t top = 0; top < sent.height; top += band_rows) {
    const std::int64_t rows = std::min(band_rows, sent.height - top);
    crew_->run(static_cast<int>(ceil_div(rows, kRowsInTask)), [&](int task) {
      for (std::int64_t y = task * kRowsInTask; y < std::min(rows, (task + 1) * kRowsInTask); ++y)
        write_row(top + y);
    });
    const std::int64_t offset = top * sent.stride;

    stream_.upload(sent.address + offset, std::span(slot.pixels.pinned.get() + offset, rows * sent.stride));
  }
  return sent;
}

}  // namespace boxkiln::cuda
