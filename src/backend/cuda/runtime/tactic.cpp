#include "backend/cuda/runtime/tactic.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backend/cuda/runtime/compiler.h"

namespace boxkiln::cuda {
namespace {

CUtensorMap encode(const TensorMap& map, CUdeviceptr address) {
  constexpr int kRank = 4;
  const auto element_bytes = static_cast<std::int64_t>(size_of(map.element));
  const CUtensorMapDataType type =
      element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  const std::vector<cuuint64_t> extents(map.extents.begin(), map.extents.end());
  const std::vector<cuuint32_t> box(map.box.begin(), map.box.end());
  const std::vector<cuuint32_t> steps(map.steps.begin(), map.steps.end());
  const std::vector<int> bounds(map.window_bounds.begin(), map.window_bounds.end());
  const cuuint64_t pitch = map.pitch * element_bytes;
  const std::array strides{pitch, pitch * extents[1], pitch * extents[1] * extents[2]};
  const std::int64_t row_bytes = box[0] * element_bytes;
  const CUtensorMapSwizzle swizzle = row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                     : row_bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                                                       : CU_TENSOR_MAP_SWIZZLE_NONE;
  // A narrow window on a wider tensor must not pull in its neighbours' channels.
  const CUtensorMapL2promotion promotion = extents[0] * element_bytes >= 128 || extents[0] == map.pitch
                                               ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B
                                               : CU_TENSOR_MAP_L2_PROMOTION_NONE;
  void* start = reinterpret_cast<void*>(address);
  CUtensorMap encoded;
  if (bounds.empty()) {
    CUDA_CALL(cuTensorMapEncodeTiled, &encoded, type, kRank, start, extents.data(), strides.data(),
              box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    CUDA_CALL(cuTensorMapEncodeIm2col, &encoded, type, kRank, start, extents.data(), strides.data(),
              bounds.data(), &bounds[2], box[0], box[1], steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
              promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  return encoded;
}

class KernelTactic final : public Tactic {
 public:
  KernelTactic(const Device& device, const Kernel& kernel, std::string cubin)
      : name_(kernel.name),
        cubin_(std::move(cubin)),
        maps_(kernel.maps),
        starts_early_(device.target.has_hopper_launches()) {
    CUmodule module = nullptr;
    CUDA_CALL(cuModuleLoadData, &module, cubin_.data());
    module_ = own(device, module, driver().cuModuleUnload);
    CUDA_CALL(cuModuleGetFunction, &function_, module, "step");
    CUDA_CALL(cuFuncSetAttribute, function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              kernel.shared_bytes);
    launch_ = {static_cast<unsigned>(kernel.blocks),      1, 1, static_cast<unsigned>(kernel.threads), 1, 1,
               static_cast<unsigned>(kernel.shared_bytes)};
  }

  std::string name() const override { return name_; }
  std::string save() const override { return cubin_; }
  bool uses_library() const override { return false; }

  void enqueue(const Stream& stream, const Bindings& bindings) const override {
    CUlaunchAttribute early{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    early.value.programmaticStreamSerializationAllowed = 1;
    CUlaunchConfig launch = launch_;
    launch.hStream = stream.handle();
    launch.attrs = &early;
    launch.numAttrs = starts_early_ && stream.follows_one_kernel() ? 1 : 0;
    const auto pointers = std::as_bytes(std::span(bindings.pointers));
    std::vector<CUtensorMap> parameter(maps_.size() + ceil_div(pointers.size(), sizeof(CUtensorMap)));
    for (std::size_t index = 0; index < maps_.size(); ++index)
      parameter[index] = encode(maps_[index], bindings.pointers[maps_[index].argument]);
    std::memcpy(&parameter[maps_.size()], pointers.data(), pointers.size());
    CacheHints hints = bindings.hints;
    std::array<void*, 2> arguments{parameter.data(), &hints};
    CUDA_CALL(cuLaunchKernelEx, &launch, function_, arguments.data(), nullptr);
  }

 private:
  std::string name_;
  std::string cubin_;
  std::vector<TensorMap> maps_;
  bool starts_early_;
  std::shared_ptr<CUmod_st> module_;
  CUfunction function_ = nullptr;
  CUlaunchConfig launch_{};
};

class ChainTactic final : public Tactic {
 public:
  explicit ChainTactic(std::vector<ChainLink> links) : links_(std::move(links)) {}

  std::string name() const override { return "apart"; }
  std::string save() const override { return {}; }
  bool uses_library() const override { return false; }
  std::size_t workspace_bytes() const override {
    std::size_t most = 0;
    for (const ChainLink& link : links_) most = std::max(most, link.tactic->workspace_bytes());
    return most;
  }

  void enqueue(const Stream& stream, const Bindings& bindings) const override {
    for (const ChainLink& link : links_) {
      link.tactic->enqueue(
          stream,
          {{bindings.pointers.begin() + link.first_argument, bindings.pointers.end()}, bindings.workspace});
    }
  }

 private:
  std::vector<ChainLink> links_;
};

}  // namespace

TacticPointer chain_tactic(std::vector<ChainLink> links) {
  return std::make_shared<ChainTactic>(std::move(links));
}

TacticPointer kernel_tactic(const Device& device, const Kernel& kernel, std::string cubin) {
  if (cubin.empty()) cubin = compile_kernel(kernel.source, device.target);
  return std::make_shared<KernelTactic>(device, kernel, std::move(cubin));
}

double time_tactic(const Stream& stream, const Tactic& tactic, const Bindings& bindings, int repeats,
                   int launches) {
  const Recording recording = stream.record([&] {
    for (int launch = 0; launch < launches; ++launch) tactic.enqueue(stream, bindings);
  });
  return std::ranges::min(stream.time(recording, repeats)) / launches;
}

}  // namespace boxkiln::cuda
