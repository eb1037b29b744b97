// Fills buffers for timing tactics, and compares what the tactics made of them.
#pragma once

#include "common.cuh"

// The order of the runtime's kTrialElements.
enum class Element : uint64 { float32, float16, int8, uint8 };

struct TuningArguments {
  char* first;
  const char* second;
  unsigned* extremes;
  uint64 count;
  Element element;
};

DEVICE float element(const TuningArguments& arguments, const char* buffer, int index) {
  if (arguments.element == Element::int8) return load<int8, 1>(buffer, index)[0];
  if (arguments.element == Element::uint8) return load<uint8, 1>(buffer, index)[0];
  return arguments.element == Element::float16 ? load<float16, 1>(buffer, index)[0]
                                               : load<float, 1>(buffer, index)[0];
}

DEVICE void fill_with_noise(const TuningArguments& arguments) {
  for (unsigned index = blockIdx.x * blockDim.x + threadIdx.x; index < arguments.count;
       index += gridDim.x * blockDim.x) {
    unsigned bits = index * 0x9E3779B1U;
    bits = (bits ^ bits >> 15) * 0x85EBCA77U;
    // Half are zero, as after a ReLU: the data decide a GPU's power draw, and so its clock.
    const auto value = splat<1>(fmaxf(static_cast<int>(bits ^ bits >> 13) * 0x1p-31F, 0));
    if (arguments.element == Element::float32) {
      store<float>(arguments.first, index, value);
    } else if (arguments.element == Element::float16) {
      store<float16>(arguments.first, index, value);
    } else {
      store<uint8>(arguments.first, index, splat<1>(64 * value[0]));
    }
  }
}

// extremes[0] becomes the largest magnitude in `first`, and extremes[1] the largest difference.
DEVICE void compare(const TuningArguments& arguments) {
  unsigned magnitude = 0;
  unsigned difference = 0;
  for (unsigned index = blockIdx.x * blockDim.x + threadIdx.x; index < arguments.count;
       index += gridDim.x * blockDim.x) {
    const float expected = element(arguments, arguments.first, index);
    if (!isfinite(expected)) continue;
    // As integers, positive floats keep their order and NaN is the largest.
    magnitude = max(magnitude, __float_as_uint(fabsf(expected)));
    difference =
        max(difference, __float_as_uint(element(arguments, arguments.second, index) - expected) & 0x7FFFFFFF);
  }
  magnitude = __reduce_max_sync(~0U, magnitude);
  difference = __reduce_max_sync(~0U, difference);
  if (threadIdx.x % 32 == 0) {
    atomicMax(arguments.extremes, magnitude);
    atomicMax(arguments.extremes + 1, difference);
  }
}
