#pragma once

namespace boxkiln {

/// Whose code a plan may use. Engine files store these numbers.
enum class Tactics {
  all,  ///< The fastest of Boxkiln's kernels, cuDNN, cuBLASLt and oneDNN.
  own,  ///< Boxkiln's kernels alone, so that a GPU's plan needs only the NVIDIA driver.
};

}  // namespace boxkiln
