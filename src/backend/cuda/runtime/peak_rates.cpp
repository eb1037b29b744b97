#include "backend/cuda/runtime/peak_rates.h"

#include <algorithm>

namespace boxkiln::cuda {
namespace {

/// Dense multiply-adds of one multiprocessor in one cycle. Tensor cores do half as many in TF32 as in FP16,
/// and twice as many in INT8.
struct Throughput {
  int architecture;
  int fp32;
  int fp16;
};

constexpr Throughput kThroughputs[] = {{80, 64, 1024},  {86, 128, 512},   {87, 128, 1024},  {89, 128, 512},
                                       {90, 128, 2048}, {100, 128, 4096}, {103, 128, 4096}, {120, 128, 512}};

}  // namespace

std::optional<PeakRates> peak_rates(const Device& device) {
  const auto* known = std::ranges::find(kThroughputs, device.target.architecture, &Throughput::architecture);
  CUdevice handle = 0;
  CUDA_CALL(cuDeviceGet, &handle, device.ordinal);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    CUDA_CALL(cuDeviceGetAttribute, &value, which, handle);
    return static_cast<double>(value);
  };
  // Clocks are given in kilohertz and the bus in bits. Memory moves data twice in each of its cycles.
  const double cycles = 1000 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) * device.target.multiprocessors;
  const double bytes = 2 * 1000 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                       attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  if (known == std::end(kThroughputs) || cycles == 0 || bytes == 0) return std::nullopt;
  return PeakRates{bytes, cycles * known->fp32, cycles * known->fp16 / 2, cycles * known->fp16,
                   2 * cycles * known->fp16};
}

}  // namespace boxkiln::cuda
