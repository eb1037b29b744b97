#pragma once

#include <array>

#include "backend/cuda/plan/plan.h"

namespace boxkiln::cuda {

/// Which steps wait for which, and where each buffer lies in its space.
struct Schedule {
  /// With nothing that another entry implies, apart from what the bound on scratch memory adds.
  std::vector<std::vector<int>> waits_for;
  std::vector<std::size_t> offsets;
  /// Whether a step or a port uses the buffer; the others get no memory.
  std::vector<bool> used;
  /// Large inputs lie in the arena, whose later tensors overwrite them.
  std::vector<Space> spaces;
  /// Where the outputs' space lies in the arena, which uses it for earlier tensors.
  std::size_t outputs_offset = 0;
  /// Of each step's scratch memory, in the arena.
  std::vector<std::size_t> workspace_offsets;
  std::array<std::size_t, kSpaces> bytes{};
  /// The most scratch memory that steps use at one time.
  std::size_t scratch_bytes = 0;

  std::size_t bytes_of(Space space) const { return bytes[static_cast<int>(space)]; }
  bool has_branches() const;
};

/// Steps that run one after the other can share more memory. With small branches, those that fill a GPU by
/// themselves do.
enum class Order { branches, small_branches, chain };

/// Steps that would together use more than `most_scratch_bytes` do not run side by side.
Schedule make_schedule(const Plan& plan, const std::vector<std::size_t>& workspace_bytes,
                       std::size_t most_scratch_bytes = SIZE_MAX, Order order = Order::branches);

}  // namespace boxkiln::cuda
