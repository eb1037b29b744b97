#pragma once

#include "backend/cuda/runtime/tactic.h"

// cuDNN and cuBLASLt compete where they are installed. Neither is needed: our kernels can run every step.
namespace boxkiln::cuda {

struct LibraryTactics {
  /// The deterministic candidates that the libraries' heuristics rank highest.
  std::vector<TacticMaker> makers;
  /// Why a library that would compete for the step cannot start.
  std::vector<std::string> faults;
};

LibraryTactics library_tactics(const Device& device, const Step& step, std::size_t workspace_bytes);
/// Null if the library is missing or of another version, so that the step is planned again.
TacticPointer restore_library_tactic(const Device& device, const Step& step, const std::string& name,
                                     const std::string& saved);

// Each of these throws if its library is missing or declines.
std::vector<TacticMaker> cudnn_tactics(const Device& device, const Layer& layer, std::size_t workspace_bytes);
TacticPointer restore_cudnn_tactic(const Device& device, const Layer& layer, const std::string& saved);
void start_cublas(const Device& device);
std::vector<TacticMaker> cublas_tactics(const Device& device, const MatrixProduct& product,
                                        std::size_t workspace_bytes);
TacticPointer restore_cublas_tactic(const Device& device, const MatrixProduct& product,
                                    const std::string& saved);

}  // namespace boxkiln::cuda
