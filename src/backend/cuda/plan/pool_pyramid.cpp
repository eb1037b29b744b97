#include "backend/cuda/plan/pool_pyramid.h"

#include <algorithm>
#include <utility>

#include "backend/cuda/plan/kernel_writer.h"
#include "graph/ops/pool.h"

namespace boxkiln::cuda {
namespace {

/// Two copies of them fill the 48 KiB of static shared memory.
constexpr std::int64_t kMostPacks = 1536;
constexpr std::int64_t kMostReach = 16;

/// How far a max-pool looks to each side, if it keeps the size of an FP16 picture; otherwise 0.
std::int64_t reach_of(Placement& placement, const Node& node) {
  const auto* pool = node.as<Pool>();
  if (pool == nullptr || pool->mode != Pool::Mode::max ||
      placement.format(node.outputs[0]).element != DataType::float16)
    return 0;
  const WindowGeometry window = pool->geometry(placement.graph().operands(node));
  const std::int64_t reach = window.kernel[0] / 2;
  const bool is_centred = window.kernel == Shape(2, 2 * reach + 1) && window.pads_begin == Shape(2, reach) &&
                          window.output == window.input && window.strides == Shape{1, 1} &&
                          window.dilations == Shape{1, 1};
  return is_centred && reach <= kMostReach ? reach : 0;
}

/// The results, with how far each reaches in the first pool's input, the nearest first.
std::vector<std::pair<std::int64_t, ValueId>> find_levels(Placement& placement, const Node& first) {
  std::vector<std::pair<std::int64_t, ValueId>> levels{{0, first.inputs[0]}};
  for (std::size_t level = 0; level < levels.size(); ++level) {
    for (const int reader : placement.uses().consumers[levels[level].second]) {
      const Node& node = placement.graph().nodes[reader];
      const std::int64_t reach = reach_of(placement, node);
      if (reach > 0 && &node >= &first) levels.emplace_back(levels[level].first + reach, node.outputs[0]);
    }
  }
  levels.erase(levels.begin());
  std::ranges::sort(levels);
  return levels;
}

}  // namespace

std::optional<Step> pool_pyramid_step(Planner& planner, const Node& first) {
  Placement& placement = planner.placement();
  if (reach_of(placement, first) == 0) return {};
  const Shape& shape = planner.graph().shape(first.inputs[0]);
  const std::int64_t pixels = shape[2] * shape[3];
  const auto levels = find_levels(placement, first);
  if (pixels > kMostPacks || shape[1] % kChannelPack != 0 || levels.back().first < 2) return {};

  // Wider shares of a pixel fill more of each memory transaction.
  std::int64_t packs = 4;
  const auto blocks = [&] { return shape[0] * shape[1] / (packs * kChannelPack); };
  while (packs > 1 && (shape[1] % (packs * kChannelPack) != 0 || pixels * packs > kMostPacks ||
                       blocks() < planner.target().multiprocessors))
    packs /= 2;
  const auto threads = static_cast<int>(std::min<std::int64_t>(round_up(pixels * packs, 32), 512));

  KernelWriter writer(placement);
  const auto rows = [&](const Place& place, bool written) {
    return text("{}, {}", writer.pointer(place, written), place.row_pitch(1).value_or(0));
  };
  std::string body = text("PoolPyramid<{}, {}, {}, {}, {}> pyramid({});\n", shape[2], shape[3], shape[1],
                          packs * kChannelPack, threads,
                          rows(planner.as_rows(first.inputs[0], 1, {DataType::float16}), false));
  std::int64_t reached = 0;
  for (const auto& [reach, value] : levels)
    body += text("pyramid.widen<{}>({});\n", reach - std::exchange(reached, reach),
                 rows(placement.make_row_home(value, 1), true));
  writer.include("pool_pyramid.cuh");
  return writer.finish(first.name, "Pool", {text("pyramid of {}", levels.size()), "", blocks(), threads},
                       body);
}

}  // namespace boxkiln::cuda
