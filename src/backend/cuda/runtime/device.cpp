#include "backend/cuda/runtime/device.h"

#include <array>
#include <map>
#include <mutex>

#include "base/cores.h"
#include "base/fail.h"
#include "boxkiln/retry.h"

namespace boxkiln::cuda {
namespace {

/// Tries again only if the GPU is busy or still coming up, so that a machine with none is told at once.
void start(const char* name, const std::function<CUresult()>& call) {
  CUresult result = CUDA_SUCCESS;
  retry([&] {
    result = call();
    if (result == CUDA_ERROR_DEVICE_UNAVAILABLE || result == CUDA_ERROR_SYSTEM_NOT_READY ||
        result == CUDA_ERROR_MPS_SERVER_NOT_READY || result == CUDA_ERROR_OUT_OF_MEMORY) {
      check(result, name);
    }
  });
  check(result, name);
}

std::size_t mebibytes(std::size_t bytes) {
  return (bytes + (1U << 20) - 1) >> 20;
}

Device describe(int ordinal) {
  const Driver& api = driver();
  start("cuInit", [&] { return api.cuInit(0); });
  int count = 0;
  CUDA_CALL(cuDeviceGetCount, &count);
  if (ordinal >= count) fail_system("there is no cuda:{}: this machine has {} NVIDIA GPU(s)", ordinal, count);
  CUdevice handle = 0;
  CUDA_CALL(cuDeviceGet, &handle, ordinal);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    CUDA_CALL(cuDeviceGetAttribute, &value, which, handle);
    return value;
  };
  std::array<char, 256> name{};
  CUDA_CALL(cuDeviceGetName, name.data(), name.size() - 1, handle);
  Device device{ordinal, name.data()};
  device.target = {10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                   attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                   attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  if (device.target.architecture < 80) {
    fail_system("{} is sm_{}, and Boxkiln needs sm_80 or later", device.name, device.target.architecture);
  }
  start("cuDevicePrimaryCtxRetain", [&] { return api.cuDevicePrimaryCtxRetain(&device.context, handle); });
  return device;
}

}  // namespace

const Device& Device::open(int ordinal) {
  static std::mutex mutex;
  // Never destroyed: a user's static engine may outlive it otherwise.
  static auto& devices = *new std::map<int, Device>;
  const std::lock_guard lock(mutex);
  if (!devices.contains(ordinal)) devices.emplace(ordinal, describe(ordinal));
  return devices.at(ordinal);
}

DeviceScope::DeviceScope(const Device& device) {
  CUDA_CALL(cuCtxPushCurrent, device.context);
}

DeviceScope::~DeviceScope() {
  CUcontext popped = nullptr;
  driver().cuCtxPopCurrent(&popped);
}

Memory allocate_on_device(const Device& device, std::size_t bytes) {
  CUdeviceptr address = 0;
  const CUresult result = bytes > 0 ? driver().cuMemAlloc(&address, bytes) : CUDA_SUCCESS;
  std::size_t unused = 0;
  std::size_t total = 0;
  if (result == CUDA_ERROR_OUT_OF_MEMORY && driver().cuMemGetInfo(&unused, &total) == CUDA_SUCCESS) {
    fail_system(
        "the GPU is out of memory: {} MiB more are needed, and cuda:{} has {} of {} free; "
        "use a smaller batch, or free some",
        mebibytes(bytes), device.ordinal, unused >> 20, total >> 20);
  }
  check(result, "cuMemAlloc");
  *device.allocated_bytes += bytes;
  return own(device, reinterpret_cast<std::byte*>(address),
             [in_use = device.allocated_bytes, bytes](std::byte* memory) {
               driver().cuMemFree(reinterpret_cast<CUdeviceptr>(memory));
               *in_use -= bytes;
             });
}

Memory allocate_pinned(const Device& device, std::size_t bytes) {
  void* address = nullptr;
  const CUresult result =
      driver().cuMemHostAlloc(&address, std::max<std::size_t>(bytes, 1), CU_MEMHOSTALLOC_DEVICEMAP);
  // Mapping it takes a little of the GPU's memory too.
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    fail_system("cannot pin {} MiB: the host or the GPU is out of memory", mebibytes(bytes));
  check(result, "cuMemHostAlloc");
  return own(device, static_cast<std::byte*>(address), driver().cuMemFreeHost);
}

void copy_on(CUstream stream, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  CUDA_CALL(cuMemcpyAsync, reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes,
            stream);
}

Event make_event(const Device& device, unsigned flags) {
  CUevent event = nullptr;
  CUDA_CALL(cuEventCreate, &event, flags);
  return own(device, event, driver().cuEventDestroy);
}

Stream::Stream(const Device& device) : device_(device) {
  const DeviceScope scope(device);
  CUstream stream = nullptr;
  CUDA_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  stream_ = own(device, stream, driver().cuStreamDestroy);
  end_ = make_event(device, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
}

void Stream::wait() const {
  if (this_thread_shares_cores()) {
    // Waiting for a stream spins, but an event can put the thread to sleep.
    CUDA_CALL(cuEventRecord, end_.get(), handle());
    CUDA_CALL(cuEventSynchronize, end_.get());
  }
  CUDA_CALL(cuStreamSynchronize, handle());
}

void Stream::upload(CUdeviceptr to, std::span<const std::byte> from) const {
  if (!from.empty()) CUDA_CALL(cuMemcpyHtoDAsync, to, from.data(), from.size(), handle());
}

void Stream::copy(const Memory& to, const Memory& from, std::size_t bytes) const {
  copy_on(handle(), to.get(), from.get(), bytes);
}

void Stream::clear(const Memory& memory, std::size_t bytes) const {
  if (bytes > 0) CUDA_CALL(cuMemsetD8Async, address_of(memory), 0, bytes, handle());
}

Recording Stream::record(const std::function<void()>& enqueue) const {
  CUDA_CALL(cuStreamBeginCapture, handle(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph captured = nullptr;
  const CUresult ended = driver().cuStreamEndCapture(handle(), &captured);
  const auto graph = own(device_, captured, driver().cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  check(ended, "cuStreamEndCapture");
  CUgraphExec executable = nullptr;
  CUDA_CALL(cuGraphInstantiateWithFlags, &executable, graph.get(), 0);
  return own(device_, executable, driver().cuGraphExecDestroy);
}

void Stream::play(const Recording& recording) const {
  CUDA_CALL(cuGraphLaunch, recording.get(), handle());
}

std::vector<double> Stream::time(const Recording& recording, int repeats) const {
  std::vector<Event> marks;
  for (int mark = 0; mark <= repeats; ++mark) marks.push_back(make_event(device_, CU_EVENT_DEFAULT));
  // The first play is not timed; it keeps the GPU busy while the next is submitted.
  for (const auto& mark : marks) {
    play(recording);
    CUDA_CALL(cuEventRecord, mark.get(), handle());
  }
  wait();
  std::vector<double> times;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    float milliseconds = 0;
    CUDA_CALL(cuEventElapsedTime, &milliseconds, marks[repeat].get(), marks[repeat + 1].get());
    times.push_back(milliseconds);
  }
  return times;
}

std::vector<CUgraphNode> Stream::predecessors() const {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  CUDA_CALL(cuStreamGetCaptureInfo, handle(), &status, nullptr, nullptr, &nodes, &edges, &count);
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return {};
  return {nodes, nodes + count};
}

void Stream::set_predecessors(std::vector<CUgraphNode> nodes) const {
  CUDA_CALL(cuStreamUpdateCaptureDependencies, handle(), nodes.data(), nullptr, nodes.size(),
            CU_STREAM_SET_CAPTURE_DEPENDENCIES);
}

bool Stream::follows_one_kernel() const {
  const std::vector<CUgraphNode> nodes = predecessors();
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  if (nodes.size() == 1) CUDA_CALL(cuGraphNodeGetType, nodes[0], &type);
  return type == CU_GRAPH_NODE_TYPE_KERNEL;
}

}  // namespace boxkiln::cuda
