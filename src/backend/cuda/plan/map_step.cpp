#include <algorithm>
#include <numeric>

#include "backend/cuda/plan/kernel_writer.h"
#include "backend/cuda/plan/steps.h"

namespace boxkiln::cuda {
namespace {

constexpr int kThreads = 128;
/// A GPU starts about one block a nanosecond, so a large map is made of few, heavy ones.
constexpr std::int64_t kMostBlocks = 8192;
constexpr int kHeavyThreads = 512;
constexpr int kHeavyTurns = 4;
constexpr std::int64_t kTileSide = 8;
constexpr std::int64_t kMostPixelChannels = 16;

/// The widest packs that still leave every multiprocessor some blocks.
Lanes choose_lanes(const Place& to, const Shape& extents, int axis, const Target& target) {
  int width = static_cast<int>(std::min<std::size_t>(channel_pack(to.element), 16 / size_of(to.element)));
  const std::int64_t least_threads = std::int64_t{2} * kThreads * target.multiprocessors;
  while (width > 1 && (extents[axis] % width != 0 || !to.has_packs(axis, width) ||
                       element_count(extents) / width < least_threads)) {
    width /= 2;
  }
  return {axis, width};
}

/// Which elements each thread makes: `each` of them along the innermost axis.
struct Walk {
  std::int64_t threads = 0;
  Index positions;
  std::string outside;  ///< Further conditions, each after "||", under which a thread has none.
};

Walk walk_in_order(const Shape& extents, const std::vector<int>& outermost_first, std::int64_t each) {
  Walk walk{element_count(extents) / each, Index(extents.size())};
  unravel(text("thread * {}", each), extents, outermost_first, walk.positions);
  return walk;
}

/// For a source that is contiguous along another axis: neighbouring threads cover a square of both axes, so
/// that loads and stores alike use whole sectors.
Walk walk_in_tiles(const Shape& extents, std::vector<int> outermost_first, std::int64_t each,
                   int source_inner) {
  const int inner = outermost_first.back();
  Shape tiles = extents;
  tiles[inner] = ceil_div(extents[inner] / each, kTileSide);
  tiles[source_inner] = ceil_div(extents[source_inner], kTileSide);
  std::erase(outermost_first, source_inner);
  outermost_first.push_back(source_inner);
  Walk walk{element_count(tiles) * kTileSide * kTileSide, Index(extents.size())};
  Index& at = walk.positions;
  unravel(text("thread / {}", kTileSide * kTileSide), tiles, outermost_first, at);
  at[source_inner] = text("({0} * {1} + int(thread % {1}))", at[source_inner], kTileSide);
  at[inner] = text("({0} * {1} + int(thread / {1} % {1})) * {2}", at[inner], kTileSide, each);
  for (const int axis : {inner, source_inner}) walk.outside += text(" || {} >= {}", at[axis], extents[axis]);
  return walk;
}

}  // namespace

Step map_step(Planner& planner, ValueId value, const Place& to) {
  const int rank = static_cast<int>(to.shape.size());
  Shape extents = to.shape;
  if (to.padded_axis >= 0)
    extents[to.padded_axis] = round_up(extents[to.padded_axis], channel_pack(to.element));
  std::vector<int> outermost_first(rank);
  std::iota(outermost_first.begin(), outermost_first.end(), 0);
  std::ranges::stable_sort(outermost_first, std::greater{},
                           [&](int axis) { return extents[axis] == 1 ? INT64_MAX : to.strides[axis]; });
  // A thread makes the whole of a narrow pixel, so that its channels are constants and share their
  // arithmetic.
  const int inner = rank == 0 ? -1 : outermost_first.back();
  const bool whole_pixels =
      rank == 4 && inner == 1 && extents[inner] <= kMostPixelChannels && to.row_pitch(inner);
  const Lanes lanes = whole_pixels ? Lanes{inner, channel_pack(to.element)}
                      : rank == 0  ? Lanes{}
                                   : choose_lanes(to, extents, inner, planner.target());
  const std::int64_t each = whole_pixels ? extents[inner] : lanes.width;
  const int source_inner = rank == 0 || whole_pixels ? inner : planner.placement().inner_axis(value);
  const bool transposes = source_inner != inner && extents[source_inner] >= kTileSide &&
                          extents[inner] / each >= kTileSide && element_count(extents) < INT32_MAX / 4;
  const Index index = index_names(rank);
  Walk walk = transposes ? walk_in_tiles(extents, outermost_first, each, source_inner)
                         : walk_in_order(extents, outermost_first, each);
  if (whole_pixels) walk.positions[inner] = text("pack * {}", lanes.width);
  const Index& positions = walk.positions;
  const int threads = walk.threads > kMostBlocks * kThreads ? kHeavyThreads : kThreads;
  const int turns = walk.threads > kMostBlocks * threads && !whole_pixels ? kHeavyTurns : 1;
  const std::int64_t packs = turns * each / lanes.width;
  std::string each_pack = text(
      "UNROLL for (int pack = 0; pack < {}; ++pack) {{\n"
      "const unsigned thread = hints.block() * {} + threadIdx.x + pack % {} * {};\nif (thread >= {}{}) "
      "continue;\n",
      packs, threads * turns, turns, threads, walk.threads, walk.outside);
  for (int axis = 0; axis < rank; ++axis)
    each_pack += text("const int {} = {};\n", index[axis], positions[axis]);

  // All loads come before the first store, which they could not be moved past.
  KernelWriter writer(planner.placement());
  std::string body = text("Pack<{}, {}> results[{}];\n", computed_type(planner.graph().type(value).element),
                          lanes.width, packs) +
                     each_pack;
  if (extents == to.shape) {
    body +=
        text("const auto result = {};\nUNROLL for (int j = 0; j < {}; ++j) results[pack][j] = result[j];\n",
             writer.read(value, index, lanes), lanes.width);
  } else {
    const std::string channel = index[to.padded_axis] + " + j";
    Index clamped = index;
    clamped[to.padded_axis] = text("min({}, {})", channel, to.shape[to.padded_axis] - 1);
    body += text(
        "UNROLL for (int j = 0; j < {}; ++j) {{\nconst float lane = {}[0];\nresults[pack][j] = {} < {} ? "
        "lane : 0;\n}}\n",
        lanes.width, writer.read(value, clamped), channel, to.shape[to.padded_axis]);
  }
  body += "}\n" + each_pack + writer.write(to, index, lanes, "results[pack]") + ";\n}\n";
  const Node* node = planner.placement().producer(value);
  return writer.finish(node != nullptr ? node->name : planner.graph().values[value].name, "",
                       {text("map x{}", lanes.width), "", ceil_div(walk.threads, threads * turns), threads},
                       body);
}

}  // namespace boxkiln::cuda
