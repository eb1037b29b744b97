#pragma once

namespace boxkiln {

/// How convolutions and matrix products multiply. Sums are FP32, or exact in int8. Engine files store these
/// numbers.
enum class Precision { fp32, tf32, fp16, int8 };

}  // namespace boxkiln
