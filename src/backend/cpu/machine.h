#pragma once

#include "backend/backend.h"

// What the processor offers, and what has been taken of it.
namespace boxkiln::cpu {

/// How many threads to use when `wanted` are asked for; 0 asks for every core.
int thread_count(int wanted);

/// Measured now, in a fraction of a second.
PeakRates measure_peak_rates(int threads);

/// Of all the memory from `allocate` that is still in use.
std::size_t allocated_bytes();

}  // namespace boxkiln::cpu
