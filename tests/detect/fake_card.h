#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <mutex>

#include "backend/backend.h"
#include "backend/jpeg_decoder.h"
#include "backend/modules.h"
#include "base/fail.h"
#include "boxkiln/image.h"
#include "graph/ops/detection.h"

namespace boxkiln::testing {

/// Passes for a GPU, and has the CPU back end do its work.
class FakeCard final : public Backend {
 public:
  /// Its decoder fills the green channel with this, so that results show who decoded a picture.
  static constexpr std::uint8_t kGreen = 250;
  /// It leaves pictures of this width to the host.
  static constexpr int kDeclinedWidth = 24;

  explicit FakeCard(int ordinal = 0) : ordinal_(ordinal) {}

  DeviceInfo info() const override { return {text("fake:{}", ordinal_), "Fake card", ""}; }
  bool supports(const Graph& /*graph*/, const Node& /*node*/) const override { return true; }

  std::shared_ptr<const Program> compile(const Graph& graph, const CompileOptions& options,
                                         PlanStore& store) const override {
    const std::int64_t batch = graph.shape(graph.inputs[0].value)[0];
    if (batch > most_batch) fail_system("out of device memory");
    compiled_batches.push_back(batch);
    CompileOptions alone = options;
    alone.threads = 1;
    return std::make_shared<Watched>(*this, open_backend("cpu")->compile(graph, alone, store));
  }

  std::unique_ptr<JpegDecoder> make_jpeg_decoder() const override {
    if (!has_decoder) fail_system("it has no JPEG engines");
    return std::make_unique<Decoder>(*this);
  }

  bool has_decoder = true;
  std::int64_t most_batch = 1024;
  std::atomic<bool> is_lost = false;
  mutable std::vector<std::int64_t> compiled_batches;
  /// How many pictures each run brought. Read it once the threads have ended.
  mutable std::vector<std::size_t> runs;

 private:
  /// The first blue byte says which card's memory a picture is in.
  struct Decoder final : JpegDecoder {
    explicit Decoder(const FakeCard& owner) : card(owner) {}

    std::vector<std::optional<DevicePicture>> decode(std::span<const std::string_view> files) override {
      std::vector<std::optional<DevicePicture>> pictures;
      for (const std::string_view file : files) {
        const auto image = std::make_shared<Image>(decode_image(file));
        for (std::size_t at = 1; at < image->pixels().size(); at += 3) image->pixels()[at] = kGreen;
        image->pixels()[2] = card.ordinal_;
        pictures.emplace_back();
        if (image->width() != kDeclinedWidth) pictures.back() = {*image, image};
      }
      return pictures;
    }

    const FakeCard& card;
  };

  struct Watching final : Runner {
    Watching(const FakeCard& owner, std::unique_ptr<Runner> real) : card(owner), runner(std::move(real)) {}

    void stage(std::span<Frame> frames) override {
      if (card.is_lost) fail_system("the card has fallen off the bus");
      for (const Frame& frame : frames) {
        const auto* pixels = reinterpret_cast<const std::uint8_t*>(frame.address);
        EXPECT_TRUE(pixels[1] != kGreen || pixels[2] == card.ordinal_) << "it is in another card's memory";
      }
      const std::lock_guard lock(card.mutex_);
      card.runs.push_back(frames.size());
    }
    std::vector<Tensor> run(Tensors inputs) override { return runner->run(inputs); }
    std::vector<double> time(int repeats) override { return runner->time(repeats); }
    std::vector<double> profile(int repeats) override { return runner->profile(repeats); }

    const FakeCard& card;
    std::unique_ptr<Runner> runner;
  };

  struct Watched final : Program {
    Watched(const FakeCard& owner, std::shared_ptr<const Program> real)
        : card(owner), program(std::move(real)) {}

    std::vector<StepInfo> steps() const override { return program->steps(); }
    std::size_t arena_bytes() const override { return program->arena_bytes(); }
    std::unique_ptr<Runner> make_runner() const override {
      return std::make_unique<Watching>(card, program->make_runner());
    }

    const FakeCard& card;
    std::shared_ptr<const Program> program;
  };

  int ordinal_;
  mutable std::mutex mutex_;
};

}  // namespace boxkiln::testing
