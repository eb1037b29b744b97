#include "backend/cuda/libraries/hardware_jpeg.h"

#include <nvjpeg.h>

#include <algorithm>
#include <bit>
#include <mutex>

#include "base/fail.h"

namespace boxkiln::cuda {
namespace {

constexpr unsigned kLeastSide = 64;
constexpr unsigned kMostSide = 8192;
constexpr std::int64_t kRowAlignment = 256;
/// The engines can skip a picture and still report success, so its last pixels are marked beforehand.
constexpr std::size_t kMarkBytes = 16;
constexpr std::byte kMark{0xA5};

struct Nvjpeg {
  SharedLibrary library = load_optional_library("nvJPEG", "libnvjpeg.so.13");
  BOXKILN_API(nvjpegCreateEx);
  BOXKILN_API(nvjpegDestroy);
  BOXKILN_API(nvjpegJpegStateCreate);
  BOXKILN_API(nvjpegJpegStateDestroy);
  BOXKILN_API(nvjpegJpegStreamCreate);
  BOXKILN_API(nvjpegJpegStreamDestroy);
  BOXKILN_API(nvjpegJpegStreamParseHeader);
  BOXKILN_API(nvjpegJpegStreamGetFrameDimensions);
  BOXKILN_API(nvjpegJpegStreamGetComponentsNum);
  BOXKILN_API(nvjpegJpegStreamGetChromaSubsampling);
  BOXKILN_API(nvjpegDecodeBatchedSupported);
  BOXKILN_API(nvjpegDecodeBatchedInitialize);
  BOXKILN_API(nvjpegDecodeBatched);
};

const Nvjpeg& nvjpeg() {
  static const Nvjpeg table;
  return table;
}

void expect_success(nvjpegStatus_t status, const char* call) {
  if (status == NVJPEG_STATUS_ALLOCATOR_FAILURE) check(CUDA_ERROR_OUT_OF_MEMORY, call);
  if (status != NVJPEG_STATUS_SUCCESS) fail_system("nvJPEG: status {} in {}", static_cast<int>(status), call);
}

#define NVJPEG_CALL(name, ...) expect_success(nvjpeg().name(__VA_ARGS__), #name)

/// Device memory that is used again, since freeing any waits for all that the GPU is doing.
class Slabs : public std::enable_shared_from_this<Slabs> {
 public:
  Memory take(const Device& device, std::size_t bytes) {
    Slab slab;
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      slab = std::move(idle_.back());
      idle_.pop_back();
    }
    if (slab.bytes < bytes) slab = {allocate_on_device(device, std::bit_ceil(bytes)), std::bit_ceil(bytes)};
    return {slab.memory.get(), [slabs = shared_from_this(), slab](std::byte*) {
              const std::lock_guard lock(slabs->mutex_);
              slabs->idle_.push_back(slab);
            }};
  }

 private:
  struct Slab {
    Memory memory;
    std::size_t bytes = 0;
  };
  std::mutex mutex_;
  std::vector<Slab> idle_;
};

/// Grows by doubling, and then loses its contents.
class PinnedBuffer {
 public:
  std::byte* at_least(const Device& device, std::size_t bytes) {
    if (bytes > bytes_) {
      memory_ = allocate_pinned(device, std::bit_ceil(bytes));
      bytes_ = std::bit_ceil(bytes);
    }
    return memory_.get();
  }

 private:
  Memory memory_;
  std::size_t bytes_ = 0;
};

class HardwareJpeg final : public JpegDecoder {
 public:
  explicit HardwareJpeg(const Device& device) : device_(device), stream_(device) {
    const DeviceScope scope(device);
    nvjpegHandle_t handle = nullptr;
    // With interpolated chroma, as libjpeg has it.
    const nvjpegStatus_t status = nvjpeg().nvjpegCreateEx(
        NVJPEG_BACKEND_HARDWARE, nullptr, nullptr, NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION, &handle);
    if (status == NVJPEG_STATUS_ARCH_MISMATCH) fail_system("{} has no JPEG engines", device.name);
    expect_success(status, "nvjpegCreateEx");
    handle_ = own(device, handle, nvjpeg().nvjpegDestroy);
    nvjpegJpegState_t state = nullptr;
    NVJPEG_CALL(nvjpegJpegStateCreate, handle, &state);
    state_ = own(device, state, nvjpeg().nvjpegJpegStateDestroy);
    nvjpegJpegStream_t header = nullptr;
    NVJPEG_CALL(nvjpegJpegStreamCreate, handle, &header);
    header_ = own(device, header, nvjpeg().nvjpegJpegStreamDestroy);
  }

  std::vector<std::optional<DevicePicture>> decode(std::span<const std::string_view> files) override {
    const DeviceScope scope(device_);
    std::vector<Job> jobs;
    std::size_t bytes = 0;
    for (std::size_t index = 0; index < files.size(); ++index) {
      if (const std::optional<ImageView> view = layout_of(files[index])) {
        jobs.push_back({index, files[index], *view});
        bytes += view->stride * view->height;
      }
    }
    std::vector<std::optional<DevicePicture>> pictures(files.size());
    if (jobs.empty()) return pictures;
    const Memory slab = slabs_->take(device_, bytes);
    const auto* next = reinterpret_cast<const std::uint8_t*>(slab.get());
    for (Job& job : jobs) {
      job.view.pixels = next;
      next += job.view.stride * job.view.height;
    }
    start_marking(jobs);
    pin_files(jobs);
    run(jobs);
    for (Job& job : jobs) {
      // A bad file fails its whole batch, and no picture's decoder may depend on its neighbours.
      if (!job.is_done && jobs.size() > 1) {
        start_marking(std::span(&job, 1));
        run(std::span(&job, 1));
      }
      if (job.is_done) pictures[job.index] = {job.view, slab};
    }
    return pictures;
  }

 private:
  struct Job {
    std::size_t index;
    std::string_view file;
    ImageView view;
    bool is_done = false;

    const std::uint8_t* mark() const {
      return view.pixels + (view.height - 1) * view.stride + std::size_t{3} * view.width - kMarkBytes;
    }
  };

  static const unsigned char* bytes_of(std::string_view file) {
    return reinterpret_cast<const unsigned char*>(file.data());
  }

  /// Empty unless the engines will give what libjpeg would. They do not notice that a file was cut.
  std::optional<ImageView> layout_of(std::string_view file) const {
    nvjpegJpegStream_t header = header_.get();
    int refusal = 0;
    if (!file.ends_with("\xFF\xD9") ||
        nvjpeg().nvjpegJpegStreamParseHeader(handle_.get(), bytes_of(file), file.size(), header) !=
            NVJPEG_STATUS_SUCCESS ||
        nvjpeg().nvjpegDecodeBatchedSupported(handle_.get(), header, &refusal) != NVJPEG_STATUS_SUCCESS ||
        refusal != 0)
      return {};
    unsigned width = 0;
    unsigned height = 0;
    unsigned components = 0;
    nvjpegChromaSubsampling_t chroma = NVJPEG_CSS_UNKNOWN;
    NVJPEG_CALL(nvjpegJpegStreamGetFrameDimensions, header, &width, &height);
    NVJPEG_CALL(nvjpegJpegStreamGetComponentsNum, header, &components);
    NVJPEG_CALL(nvjpegJpegStreamGetChromaSubsampling, header, &chroma);
    // Three whole planes may be RGB, unless the file says that it is JFIF.
    const bool is_luma_and_chroma = chroma == NVJPEG_CSS_420 || chroma == NVJPEG_CSS_422 ||
                                    (chroma == NVJPEG_CSS_444 && file.substr(6).starts_with("JFIF"));
    if (components != 3 || !is_luma_and_chroma || std::min(width, height) < kLeastSide ||
        std::max(width, height) > kMostSide)
      return {};
    return ImageView{nullptr, static_cast<int>(width), static_cast<int>(height),
                     static_cast<std::size_t>(round_up(std::int64_t{3} * width, kRowAlignment))};
  }

  /// Uploading from other memory blocks, and holds up every thread's calls meanwhile.
  void pin_files(std::span<Job> jobs) {
    std::size_t bytes = 0;
    for (const Job& job : jobs) bytes += round_up(std::ssize(job.file), kRowAlignment);
    auto* next = reinterpret_cast<char*>(files_.at_least(device_, bytes));
    for (Job& job : jobs) {
      job.file = {next, job.file.copy(next, job.file.size())};
      next += round_up(std::ssize(job.file), kRowAlignment);
    }
  }

  /// The pictures lie one after another, and one fill waits less for a busy GPU than one for each.
  void start_marking(std::span<const Job> jobs) const {
    const std::uint8_t* first = jobs.front().mark();
    CUDA_CALL(cuMemsetD8Async, reinterpret_cast<CUdeviceptr>(first), static_cast<unsigned char>(kMark),
              jobs.back().mark() + kMarkBytes - first, stream_.handle());
  }

  void run(std::span<Job> jobs) {
    std::vector<const unsigned char*> files;
    std::vector<std::size_t> lengths;
    std::vector<nvjpegImage_t> targets;
    for (const Job& job : jobs) {
      files.push_back(bytes_of(job.file));
      lengths.push_back(job.file.size());
      targets.push_back({{const_cast<std::uint8_t*>(job.view.pixels)}, {job.view.stride}});
    }
    // The engines do not wait for the stream, which may still be marking.
    stream_.wait();
    if (jobs.size() != batch_) {
      NVJPEG_CALL(nvjpegDecodeBatchedInitialize, handle_.get(), state_.get(), static_cast<int>(jobs.size()),
                  1, NVJPEG_OUTPUT_RGBI);
    }
    const bool succeeded =
        nvjpeg().nvjpegDecodeBatched(handle_.get(), state_.get(), files.data(), lengths.data(),
                                     targets.data(), stream_.handle()) == NVJPEG_STATUS_SUCCESS;
    // After a failure, the state has to be initialised again.
    batch_ = succeeded ? jobs.size() : 0;
    std::byte* marks = marks_.at_least(device_, jobs.size() * kMarkBytes);
    const auto copy_of_mark = [&](std::size_t at) { return std::span(marks + at * kMarkBytes, kMarkBytes); };
    for (std::size_t at = 0; at < jobs.size(); ++at)
      copy_on(stream_.handle(), copy_of_mark(at).data(), jobs[at].mark(), kMarkBytes);
    stream_.wait();
    for (std::size_t at = 0; at < jobs.size(); ++at)
      jobs[at].is_done = succeeded && std::ranges::count(copy_of_mark(at), kMark) != kMarkBytes;
  }

  const Device& device_;
  Stream stream_;
  std::shared_ptr<nvjpegHandle> handle_;
  std::shared_ptr<nvjpegJpegState> state_;
  std::shared_ptr<nvjpegJpegStream> header_;
  std::size_t batch_ = 0;
  PinnedBuffer files_;
  PinnedBuffer marks_;
  std::shared_ptr<Slabs> slabs_ = std::make_shared<Slabs>();
};

}  // namespace

std::unique_ptr<JpegDecoder> make_jpeg_decoder(const Device& device) {
  return std::make_unique<HardwareJpeg>(device);
}

}  // namespace boxkiln::cuda
