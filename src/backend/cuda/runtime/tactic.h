#pragma once

#include "backend/cuda/runtime/device.h"

namespace boxkiln::cuda {

/// How one of our kernels can make better use of the L2 cache. They change no result.
struct CacheHints {
  /// The next step's constants, to be fetched while this one runs.
  CUdeviceptr upcoming = 0;
  std::uint32_t upcoming_bytes = 0;
  /// Start at the end of the input, if that is what was written last.
  std::uint32_t backwards = 0;
};

/// The memory that one step works on.
struct Bindings {
  std::vector<CUdeviceptr> pointers;
  CUdeviceptr workspace = 0;
  CacheHints hints;
};

/// One way to run a step, ready to launch. Immutable, so runners share it.
class Tactic {
 public:
  virtual ~Tactic() = default;
  virtual std::string name() const = 0;
  /// What restores it with no search: a cubin, or a library's description of its choice.
  virtual std::string save() const = 0;
  virtual bool uses_library() const { return true; }
  virtual std::size_t workspace_bytes() const { return 0; }
  virtual void enqueue(const Stream& stream, const Bindings& bindings) const = 0;
};

using TacticPointer = std::shared_ptr<const Tactic>;
/// Does the slow part of making a tactic, on any thread. Gives null if the tactic turns out not to apply.
using TacticMaker = std::function<TacticPointer()>;

/// One of our kernels. It compiles the source unless it is given the cubin.
TacticPointer kernel_tactic(const Device& device, const Kernel& kernel, std::string cubin = {});

TacticPointer plugin_tactic(const PluginLaunch& launch);

struct ChainLink {
  TacticPointer tactic;
  int first_argument = 0;  ///< Where its arguments start among the chain's.
};
/// Several steps as one, to time them against their fusion.
TacticPointer chain_tactic(std::vector<ChainLink> links);

/// Milliseconds for one launch among several in a CUDA graph, which is how a step really runs.
double time_tactic(const Stream& stream, const Tactic& tactic, const Bindings& bindings, int repeats,
                   int launches = 10);

}  // namespace boxkiln::cuda
