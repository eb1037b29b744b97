// The mean of some values under a softmax, whose logits `read` gives Width at a time.
#pragma once

#include "common.cuh"

template <int Width, int Bins, class Read>
DEVICE float expectation(const float (&values)[Bins], Read read) {
  float logits[Bins];
  float peak = -infinity();
  UNROLL for (int bin = 0; bin < Bins; bin += Width) {
    const auto some = read(bin);
    UNROLL for (int j = 0; j < Width; ++j) peak = fmaxf(peak, logits[bin + j] = some[j]);
  }
  float total = 0;
  float weighted = 0;
  UNROLL for (int bin = 0; bin < Bins; ++bin) {
    const float share = expf(logits[bin] - peak);
    total += share;
    weighted += share * values[bin];
  }
  return weighted / total;
}
