#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "backend/jpeg_decoder.h"
#include "boxkiln/image.h"
#include "detect/sources/input.h"

namespace boxkiln::stream {

using Clock = std::chrono::steady_clock;

struct Lane;

/// A picture or frame on its way to its results, or a mark in their order.
struct Item {
  enum class Kind {
    picture,
    video_start,  ///< It stands among the pictures, and comes out before any of the video's frames.
    frame,
    video_end,  ///< After the last frame, with a fault if the video was bad.
  };

  Kind kind = Kind::picture;
  std::shared_ptr<const Input> input;
  std::string fault;            ///< Why it has no results.
  std::int64_t file_bytes = 0;  ///< Of a picture, or at a video's start.
  std::int64_t frame = 0;
  double seconds = 0;
  double frame_rate = 0;

  std::string file;  ///< Kept for a device to decode.
  bool is_for_host = false;
  Image image;
  DevicePicture on_device;
  ImageView view;  ///< Once its results are prepared, only the size is left.

  std::vector<Detection> detections;
  std::vector<std::string> texts;  ///< One for each writer.
  Image drawn;                     ///< Of a frame.

  // The flow's own.
  Lane* lane = nullptr;
  std::int64_t turn = 0;
  std::size_t held_bytes = 0;
  Clock::time_point queued;

  std::size_t pixel_bytes() const { return view.row_bytes() * view.height; }
};

using Items = std::vector<std::unique_ptr<Item>>;

}  // namespace boxkiln::stream
