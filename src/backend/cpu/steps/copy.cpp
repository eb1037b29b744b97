#include <cstring>

#include "backend/cpu/steps/steps.h"
#include "backend/cpu/tiling.h"
#include "base/text.h"

namespace boxkiln::cpu {
namespace {

constexpr Index kTileElements = 4096;

/// For the element sizes that have no kernel.
void copy_bytes(const Triple& sizes, const std::byte* from, const Triple& from_strides, std::byte* to,
                const Triple& to_strides, Index bytes) {
  for (Index plane = 0; plane < sizes[0]; ++plane) {
    for (Index row = 0; row < sizes[1]; ++row) {
      for (Index column = 0; column < sizes[2]; ++column) {
        const auto at = [&](const Triple& strides) {
          return plane * strides[0] + row * strides[1] + column * strides[2];
        };
        std::memcpy(to + at(to_strides) * bytes, from + at(from_strides) * bytes, bytes);
      }
    }
  }
}

void copy_share(const Task& task, const Copy& copy, const Tiling& tiling) {
  const Index bytes = size_of(copy.to.element);
  const Interval tiles = task.share(tiling.count());
  for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
    std::array<Index, 2> offsets{};
    const Triple sizes = tiling.locate(tile, offsets);
    std::byte* to = task.data<std::byte>(copy.to) + offsets[0] * bytes;
    const std::byte* from = task.data<std::byte>(copy.from) + offsets[1] * bytes;
    if (bytes == sizeof(float)) {
      execute(CopyJob{sizes, reinterpret_cast<const float*>(from), tiling.strides(1),
                      reinterpret_cast<float*>(to), tiling.strides(0)});
    } else if (bytes == 1) {
      execute(CopyBytesJob{sizes, reinterpret_cast<const Byte*>(from), tiling.strides(1),
                           reinterpret_cast<Byte*>(to), tiling.strides(0)});
    } else {
      copy_bytes(sizes, from, tiling.strides(1), to, tiling.strides(0), bytes);
    }
  }
}

}  // namespace

Step copy_step(const Builder& builder, const std::vector<Copy>& copies) {
  Step step{kernel_tactic("copy")};
  std::vector<Tiling> tilings;
  Index elements = 0;
  for (const Copy& copy : copies) {
    tilings.emplace_back(std::vector{copy.to, copy.from}, kTileElements);
    step.operands.insert(step.operands.end(), {copy.from, copy.to});
    elements += copy.to.size();
  }
  step.tasks = builder.tasks_for(0.5 * elements, ceil_div(elements, kTileElements));
  step.run = [copies, tilings](const Task& task) {
    for (std::size_t index = 0; index < copies.size(); ++index)
      copy_share(task, copies[index], tilings[index]);
  };
  return step;
}

std::string kernel_tactic(std::string_view kernel) {
  return text("{} {}", name_of(best_isa()), kernel);
}

}  // namespace boxkiln::cpu
