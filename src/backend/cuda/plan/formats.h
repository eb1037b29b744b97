#pragma once

#include "backend/fp16_safety.h"

namespace boxkiln::cuda {

/// How a value is laid out if it is written to memory.
struct Format {
  DataType element = DataType::float32;
  int row_axis = -1;  ///< Innermost and padded, for the layers that read it. -1 means row-major.
};

/// A Dense this narrow turns features into coordinates, so it is decoding and keeps FP32.
bool decodes(const Graph& graph, const Node& node);

/// In FP16 only what layers go on to multiply is stored as half; heads and decoding keep FP32.
std::vector<Format> choose_formats(const Graph& graph, Precision precision, const Fp16Safety& safety);

}  // namespace boxkiln::cuda
