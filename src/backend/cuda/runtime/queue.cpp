#include "backend/cuda/runtime/queue.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace boxkiln::cuda {
namespace {

class CudaQueue final : public Queue {
 public:
  explicit CudaQueue(const Device& device) : device_(device), own_stream_(device) {
    const DeviceScope scope(device);
    finished_ = make_event(device, CU_EVENT_DISABLE_TIMING);
  }

  void* own_stream() override { return own_stream_.handle(); }

  void begin(void* stream) override {
    const DeviceScope scope(device_);
    stream_ = static_cast<CUstream>(stream);
    check_stream();
    CUDA_CALL(cuStreamWaitEvent, stream_, finished_.get(), 0);
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    const DeviceScope scope(device_);
    copy_on(stream_, to, from, bytes);
  }

  std::vector<Tensor> fetch(Tensors tensors) override {
    const DeviceScope scope(device_);
    std::vector<Tensor> copies;
    for (const Tensor& tensor : tensors) {
      const std::span<std::byte> to = copies.emplace_back(tensor.type(), tensor.shape()).bytes();
      copy_on(stream_, to.data(), tensor.bytes().data(), to.size());
    }
    CUDA_CALL(cuStreamSynchronize, stream_);
    return copies;
  }

  void end() noexcept override {
    ended_ = driver().cuCtxPushCurrent(device_.context);
    if (ended_ != CUDA_SUCCESS) return;
    ended_ = driver().cuEventRecord(finished_.get(), stream_);
    CUcontext popped = nullptr;
    driver().cuCtxPopCurrent(&popped);
  }

  void wait() override {
    check(std::exchange(ended_, CUDA_SUCCESS), "cuEventRecord");
    const DeviceScope scope(device_);
    CUDA_CALL(cuEventSynchronize, finished_.get());
  }

 private:
  void check_stream() const {
    CUstreamCaptureStatus capture{};
    CUDA_CALL(cuStreamIsCapturing, stream_, &capture);
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
      fail_unsupported("the stream is being captured, and an engine is a CUDA graph already");
    CUcontext context = nullptr;
    CUDA_CALL(cuStreamGetCtx, stream_, &context);
    if (context != device_.context) {
      fail_input("the stream is not from the primary context of cuda:{}, which the CUDA runtime uses",
                 device_.ordinal);
    }
  }

  const Device& device_;
  Stream own_stream_;
  Event finished_;
  CUstream stream_ = nullptr;
  CUresult ended_ = CUDA_SUCCESS;
};

}  // namespace

std::unique_ptr<Queue> make_queue(const Device& device) {
  return std::make_unique<CudaQueue>(device);
}

MirroredMemory allocate_mirrored(const Device& device, std::size_t bytes) {
  const DeviceScope scope(device);
  MirroredMemory memory{allocate_pinned(device, bytes), allocate_on_device(device, bytes)};
  std::fill_n(memory.host.get(), bytes, std::byte{});
  return memory;
}

}  // namespace boxkiln::cuda
