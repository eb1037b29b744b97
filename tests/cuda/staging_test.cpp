#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <random>

#include "backend/cuda/plan/planner.h"
#include "backend/cuda/runtime/compiler.h"
#include "backend/cuda/runtime/crew.h"
#include "backend/cuda/runtime/device.h"
#include "backend/cuda/runtime/shrinker.h"
#include "backend/memory_store.h"
#include "backend/modules.h"
#include "base/convert.h"
#include "graph/ops/tap_table.h"
#include "passes/passes.h"
#include "recipe/feed.h"
#include "support/devices.h"
#include "support/sketch.h"

namespace boxkiln::cuda {
namespace {

/// Noise that ends where readable memory does.
class Picture {
 public:
  Picture(std::int64_t width, std::int64_t height, std::int64_t row_padding)
      : frame{0, 3 * width + row_padding, width, height},
        bytes(frame.stride * height - row_padding),
        readable_(round_up(bytes, kPage)),
        pages_(static_cast<std::uint8_t*>(
            mmap(nullptr, readable_ + kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    mprotect(pages_ + readable_, kPage, PROT_NONE);
    std::generate_n(pages_, readable_, std::mt19937(width + height));
    frame.address = reinterpret_cast<std::int64_t>(pages_ + readable_ - bytes);
  }
  Picture(const Picture&) = delete;
  Picture& operator=(const Picture&) = delete;
  ~Picture() { munmap(pages_, readable_ + kPage); }

  Frame placed(std::int64_t width, std::int64_t height, std::int64_t left = 0, std::int64_t top = 0) const {
    return {frame.address, frame.stride, frame.width, frame.height, left % 2, width, height, left, top};
  }

  Frame frame;
  std::int64_t bytes;

 private:
  static constexpr std::int64_t kPage = 1 << 16;
  std::int64_t readable_;
  std::uint8_t* pages_;
};

Tensor tensor_of(const std::vector<Frame>& frames) {
  Tensor tensor(DataType::int64, {std::ssize(frames), kFrameFields});
  std::ranges::copy(std::as_bytes(std::span(frames)), tensor.bytes().begin());
  return tensor;
}

std::vector<float> preprocessed(const Preprocess& op, const std::vector<Frame>& frames) {
  return to_floats(op.evaluate(std::array{tensor_of(frames)})[0]);
}

void expect_shrinking_changes_nothing(const Frame& frame) {
  SCOPED_TRACE(text("{}x{} to {}x{}", frame.width, frame.height, frame.content_width, frame.content_height));
  Frame shrunk = frame;
  shrunk.width = frame.content_width;
  shrunk.height = frame.content_height;
  shrunk.stride = 3 * shrunk.width;
  std::vector<std::uint8_t> pixels(shrunk.stride * shrunk.height);
  shrunk.address = reinterpret_cast<std::int64_t>(pixels.data());
  const Shrinker shrinker(frame);
  // Bottom up, so that writing past a row's end would show.
  for (auto y = static_cast<int>(shrunk.height); y-- > 0;)
    shrinker.write_row(frame, y, &pixels[y * shrunk.stride]);
  Preprocess op;
  op.width = shrunk.width;
  op.height = shrunk.height;
  EXPECT_TRUE(preprocessed(op, {shrunk}) == preprocessed(op, {frame}));
}

TEST(CudaStaging, ShrinkingOnTheHostGivesPreprocessTheSameBytes) {
  const Picture camera(1920, 1080, 0);
  for (const auto& [width, height] : {std::pair{640, 360}, {416, 234}, {300, 300}, {960, 540}})
    expect_shrinking_changes_nothing(camera.placed(width, height));
  std::mt19937 random;
  const auto up_to = [&](int most) { return static_cast<std::int64_t>(1 + random() % most); };
  for (int trial = 0; trial < 500; ++trial) {
    const Picture picture(up_to(trial % 4 == 0 ? 5 : 400), up_to(40), up_to(3) - 1);
    expect_shrinking_changes_nothing(picture.placed(up_to(90), up_to(20)));
  }
}

TEST(CudaStaging, ACrewDoesEachTaskOnceForSeveralCallersAndAfterSleeping) {
  Crew crew(4);
  const auto call = [&] {
    for (int job = 0; job < 300; ++job) {
      if (job % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      std::vector<int> calls(job % 40);
      crew.run(job % 40, [&](int task) { ++calls[task]; });
      ASSERT_EQ(calls, std::vector(job % 40, 1));
    }
  };
  const std::jthread other(call);
  call();
}

TEST(CudaStaging, ATableOfTapsAndAMaskCompile) {
  const Target target{80, 108, 163 * 1024};
  Graph graph;
  std::vector<TensorInfo> inputs;
  for (const auto& [type, shape] :
       {TensorType{DataType::float32, {2, 3, 8, 8}}, {DataType::int64, {2, 8, 8}}}) {
    graph.add_output(to_string(shape), graph.add_input(to_string(shape), type, shape));
    inputs.push_back({to_string(shape), type, shape, shape, shape});
  }
  const RecipeSpec spec{
      .input = {.resize = Resizing::letterbox, .filter = ResizeFilter::pillow, .pad_with_mean = true},
      .head = {HeadType::detr}};
  NetworkFeed(spec, inputs).prepend_preprocessing(graph);
  graph = optimize(graph, std::array{Shape{2, kFrameFields}});
  for (const Node& node : graph.nodes) EXPECT_TRUE(supports(graph, node)) << node.label();
  for (const Step& step : make_plan(graph, target, Precision::fp32).steps)
    EXPECT_TRUE(compile_kernel(step.kernels[0].source, target).starts_with("\177ELF"));
}

class CudaPreprocessing : public ::testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override {
    REQUIRE_DEVICE("cuda");
    op_.width = 331;
    op_.height = 250;
    op_.bgr = true;
    op_.channels_last = GetParam() == 1;
    op_.mean = {103.53F, 116.28F, 123.675F};
    op_.scale = {1 / 57.375F, 1 / 57.12F, 1 / 58.395F};
    op_.pad = 114;
    compile();
  }

  void compile() {
    testing::Sketch sketch;
    sketch.output(sketch.add(op_, {sketch.input(Tensor(DataType::int64, {GetParam(), kFrameFields}))}));
    MemoryStore store;
    runner_ = open_backend("cuda")->compile(sketch.optimized(), {}, store)->make_runner();
  }

  /// The frames come round to fill the batch, but for one blank slot in a batch of several.
  void expect_reference_bits(const Frame& given, const Frame& on_host) {
    const std::int64_t count = std::max<std::int64_t>(GetParam() - 1, 1);
    std::vector<Frame> staged(count, given);
    std::vector<Frame> plain(count, on_host);
    runner_->stage(staged);
    staged.resize(GetParam());
    plain.resize(GetParam());
    EXPECT_TRUE(to_floats(runner_->run(std::array{tensor_of(staged)})[0]) == preprocessed(op_, plain))
        << given.width << "x" << given.height;
  }

  Preprocess op_;
  std::unique_ptr<Runner> runner_;
};

TEST_P(CudaPreprocessing, GivesTheReferenceBitsAsPicturesChange) {
  for (const auto& [width, height] : {std::pair{1, 1},
                                      {97, 61},
                                      {1920, 1080},
                                      {1919, 1081},
                                      {331, 250},
                                      {400, 333},
                                      {5000, 3},
                                      {2, 3000}}) {
    for (const std::int64_t padding : {0, 5}) {
      const Picture picture(width, height, padding);
      const Frame frame = picture.placed(331 - 2 * padding, 250 - padding, padding, padding);
      expect_reference_bits(frame, frame);
      // The frame stays the same and only its pixels change, as with a camera.
      std::ranges::reverse(std::span(reinterpret_cast<std::uint8_t*>(frame.address), picture.bytes));
      expect_reference_bits(frame, frame);
    }
  }
}

TEST_P(CudaPreprocessing, GivesTheReferenceBitsWithATableOfTaps) {
  op_.tabulated = op_.pad_with_mean = true;
  compile();
  for (const ResizeFilter filter :
       {ResizeFilter::opencv_cubic, ResizeFilter::pillow, ResizeFilter::torch_bicubic}) {
    for (const auto& [width, height] : {std::pair{1, 1}, {97, 61}, {1280, 720}, {2, 3000}}) {
      const Picture picture(width, height, 5);
      const std::vector<std::int32_t> table = make_tap_table(filter, width, height, 321, 245);
      Frame frame = picture.placed(321, 245, 5, 2);
      frame.taps = reinterpret_cast<std::int64_t>(table.data());
      expect_reference_bits(frame, frame);
    }
  }
}

TEST_P(CudaPreprocessing, SendsAPictureThatItDoesNotShrinkInBands) {
  const Picture picture(1201, 900, 1);
  const Frame frame = picture.placed(1201, 900, -500, -640);
  expect_reference_bits(frame, frame);
}

TEST_P(CudaPreprocessing, ReadsAPictureOnTheDeviceWhereItLies) {
  const Picture picture(801, 600, 7);
  const Device& device = Device::open(0);
  const DeviceScope scope(device);
  const Memory memory = allocate_on_device(device, picture.bytes);
  const Stream stream(device);
  copy_on(stream.handle(), memory.get(), reinterpret_cast<const void*>(picture.frame.address), picture.bytes);
  stream.wait();
  Frame frame = picture.placed(331, 248);
  frame.address = static_cast<std::int64_t>(address_of(memory));
  expect_reference_bits(frame, picture.placed(331, 248));
}

INSTANTIATE_TEST_SUITE_P(batch, CudaPreprocessing, ::testing::Values(1, 3));

}  // namespace
}  // namespace boxkiln::cuda
