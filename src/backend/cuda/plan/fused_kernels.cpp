#include <bit>
#include <numeric>

#include "backend/cuda/plan/layer_kernels.h"
#include "backend/cuda/plan/shortlist.h"
#include "backend/cuda/plan/source_text.h"

namespace boxkiln::cuda {
namespace {

constexpr int kWarps = 8;
constexpr std::int64_t kMostSumsEach = 128;

/// How the warps share a matrix product, like fused_block.cuh's WarpShare.
struct Share {
  std::int64_t warp_columns = 0;
  std::int64_t block_rows = 0;
  std::int64_t block_columns = 0;

  std::int64_t products() const { return block_rows * block_columns; }
  std::int64_t loads() const { return block_rows + ceil_div(block_columns, 2); }
};

Share share_out(std::int64_t rows, std::int64_t columns, bool may_pad) {
  Share best;
  for (std::int64_t across = 1; across <= kWarps; across *= 2) {
    if (!may_pad && columns % (8 * across) != 0) break;
    const Share share{across, ceil_div(ceil_div(rows, 16), kWarps / across), ceil_div(columns, 8 * across)};
    if (across == 1 || share.products() + share.loads() < best.products() + best.loads()) best = share;
  }
  return best;
}

/// The `Tile` of fused_block.cuh, and what follows from it.
struct Tiling {
  std::int64_t height;
  std::int64_t width;
  std::int64_t strip;  ///< Pixels, one above the other, whose depthwise sums one thread makes.
  std::int64_t chunk;  ///< Middle channels taken at a time.
  int split;           ///< Blocks of a cluster that share the middle channels.

  Share expansion, projection;
  std::int64_t halo, chunks, stages, blocks;
  std::int64_t input_bytes, stage_bytes, shared_bytes;
  int resident;

  std::int64_t columns() const { return 8 * projection.warp_columns * projection.block_columns; }
  std::int64_t filter_warp_columns() const { return std::gcd(chunk / 8, kWarps); }
};

/// False if it does not fit a multiprocessor.
bool complete(Tiling& tiling, const FusedLayers& layers, const Target& target) {
  const WindowGeometry& window = layers.depthwise.window;
  const std::int64_t halo_height = (tiling.height - 1) * window.strides[0] + window.kernel[0];
  const std::int64_t halo_width = (tiling.width - 1) * window.strides[1] + window.kernel[1];
  const std::int64_t pixels = tiling.height * tiling.width;
  const std::int64_t pitch = 2 * tiling.chunk + 16;
  tiling.halo = halo_height * halo_width;
  tiling.projection = share_out(pixels, layers.project.outputs, true);
  tiling.chunks = ceil_div(layers.depthwise.outputs, tiling.chunk * tiling.split);
  tiling.stages = std::min<std::int64_t>(tiling.chunks, 2);
  tiling.blocks = layers.depthwise.batch * ceil_div(window.output[0], tiling.height) *
                  ceil_div(window.output[1], tiling.width) * tiling.split;
  tiling.stage_bytes = tiling.columns() * pitch;
  std::int64_t fixed = pixels * pitch + 4 * (layers.depthwise.taps() + 2) * tiling.chunks * tiling.chunk;
  if (const auto& expand = layers.expand) {
    const std::int64_t inputs = round_up(expand->inputs, 16);
    const Shape& kernel = expand->window.kernel;
    tiling.expansion = share_out(tiling.halo, tiling.chunk, false);
    tiling.input_bytes = (halo_height + kernel[0] - 1) * (halo_width + kernel[1] - 1) * (2 * inputs + 16);
    tiling.stage_bytes += tiling.chunk * (2 * expand->taps() * inputs + 16);
    fixed += tiling.halo * pitch + tiling.input_bytes;
  } else {
    tiling.stage_bytes += tiling.halo * pitch;
  }
  tiling.shared_bytes =
      std::max(tiling.stages * tiling.stage_bytes + fixed, round_up(pixels, 16) * (tiling.columns() + 8) * 4);
  const std::int64_t sums =
      4 * (tiling.projection.products() + std::max(tiling.expansion.products(), tiling.strip + 3));
  tiling.resident = sums <= 24 ? 4 : sums <= 40 ? 3 : sums <= 80 ? 2 : 1;
  while (tiling.resident > 0 && tiling.shared_bytes > target.shared_bytes_each(tiling.resident))
    --tiling.resident;
  return tiling.resident > 0 && sums <= kMostSumsEach && tiling.columns() <= 4 * 32 * kWarps &&
         tiling.expansion.block_rows <= 16;
}

/// A rough count of clock cycles. It only has to put the good tilings near the front.
double estimate_cycles(const Tiling& tiling, const FusedLayers& layers, const Target& target) {
  const WindowGeometry& window = layers.depthwise.window;
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const std::int64_t terms = layers.expand ? layers.expand->taps() * ceil_div(layers.expand->inputs, 16) : 0;
  const std::int64_t packs = tiling.chunk / 8 / tiling.filter_warp_columns();
  const std::int64_t strips = packs * ceil_div(tiling.height / tiling.strip * tiling.width,
                                               16 * kWarps / tiling.filter_warp_columns());
  const std::int64_t strip_rows = (tiling.strip - 1) * window.strides[0] + window.kernel[0];
  // For one warp and one chunk.
  const double products =
      real(terms * tiling.expansion.products() + tiling.chunk / 16 * tiling.projection.products()) +
      0.6 * real(strips * tiling.strip * layers.depthwise.taps());
  const double results = real(tiling.expansion.products() + strips * tiling.strip);
  const double bank_cycles =
      4 * real(terms * tiling.expansion.loads() + tiling.chunk / 16 * tiling.projection.loads()) +
      real(2 * strips * strip_rows * window.kernel[1] + packs * layers.depthwise.taps()) + 2 * results;
  const double fetching = real(tiling.stage_bytes) / 48;
  const double chunk = kWarps * (std::max(bank_cycles, 1.5 * products) + products + 4 * results) + fetching;
  const double ends =
      real(tiling.input_bytes) / 32 + real(tiling.height * tiling.width * tiling.columns()) / 12 + 300;
  const double busy = real(tiling.chunks) * chunk + ends;
  const double waiting =
      1600 + real(tiling.chunks) * 450 +
      (tiling.split > 1 ? 700 + real(tiling.height * tiling.width * tiling.columns()) / 4 : 0);
  const std::int64_t each = ceil_div(tiling.blocks, target.multiprocessors_for(tiling.split));
  return std::max(real(each) * busy + waiting, real(ceil_div(each, tiling.resident)) * (busy + waiting)) +
         (tiling.resident == 1 ? 2000 : 0);
}

/// Lengths that cut an extent into nearly equal parts.
std::vector<std::int64_t> cuts_of(std::int64_t extent, std::int64_t unit) {
  std::vector<std::int64_t> lengths;
  for (const std::int64_t most : {2, 4, 5, 8, 10, 13, 16, 20, 32}) {
    const std::int64_t length = round_up(ceil_div(extent, ceil_div(extent, most)), unit);
    if (lengths.empty() || length != lengths.back()) lengths.push_back(length);
  }
  return lengths;
}

Kernel make_kernel(const FusedLayers& layers, const Tiling& tiling) {
  const std::string tile = constants_source({{"Height", tiling.height},
                                             {"Width", tiling.width},
                                             {"Strip", tiling.strip},
                                             {"Chunk", tiling.chunk},
                                             {"Split", tiling.split},
                                             {"Stages", tiling.stages},
                                             {"Columns", tiling.columns()},
                                             {"Warps", kWarps},
                                             {"ExpandWarpColumns", tiling.expansion.warp_columns},
                                             {"FilterWarpColumns", tiling.filter_warp_columns()},
                                             {"ProjectWarpColumns", tiling.projection.warp_columns},
                                             {"SharedBytes", tiling.shared_bytes}});
  const std::string source = "#include \"fused_block.cuh\"\n" +
                             layer_source(layers.expand.value_or(layers.depthwise), "Expand") +
                             layer_source(layers.depthwise, "Depthwise") +
                             layer_source(layers.project, "Project") + "struct Tile {\n" + tile + "};\n" +
                             shared_entry_point(32 * kWarps, tiling.resident, tiling.split, "FusedArguments",
                                                "FusedBlock<Expand, Depthwise, Project, Tile>");
  const std::string split = tiling.split > 1 ? text(" split {}", tiling.split) : "";
  return {text("fused {}x{}/{} k{}{}", tiling.height, tiling.width, tiling.strip, tiling.chunk, split),
          source, tiling.blocks, 32 * kWarps, static_cast<int>(tiling.shared_bytes)};
}

/// Chunks and splits that leave no block of a cluster idle.
std::vector<std::pair<std::int64_t, int>> channel_cuts(std::int64_t channels, const Target& target) {
  std::vector<std::pair<std::int64_t, int>> cuts;
  for (const std::int64_t chunk : {16, 32, 48, 64, 96, 128}) {
    for (const int split : {1, 2, 3, 4, 6, 8}) {
      const std::int64_t each = ceil_div(channels, chunk * split) * chunk;
      if ((split == 1 || target.has_hopper_launches()) && each * (split - 1) < channels &&
          chunk < channels + 32)
        cuts.emplace_back(chunk, split);
    }
  }
  return cuts;
}

}  // namespace

std::vector<Kernel> fused_kernels(const FusedLayers& layers, const Target& target, int wanted) {
  const Shape& output = layers.depthwise.window.output;
  const auto cuts = channel_cuts(layers.depthwise.outputs, target);
  Shortlist<Tiling> shortlist;
  for (const std::int64_t strip : {1, 2, 4, 5}) {
    for (const std::int64_t height : cuts_of(output[0], strip)) {
      for (const std::int64_t width : cuts_of(output[1], 1)) {
        for (const auto& [chunk, split] : cuts) {
          Tiling tiling{height, width, strip, chunk, split};
          if (!complete(tiling, layers, target) || (split > 1 && tiling.blocks > 3 * target.multiprocessors))
            continue;
          const std::int64_t size_class = std::bit_width(static_cast<std::uint64_t>(height * width - 1));
          shortlist.offer({size_class, split, chunk > 32}, estimate_cycles(tiling, layers, target), tiling);
        }
      }
    }
  }
  std::vector<Kernel> kernels;
  for (const Tiling& tiling : shortlist.best(wanted)) kernels.push_back(make_kernel(layers, tiling));
  return kernels;
}

}  // namespace boxkiln::cuda
