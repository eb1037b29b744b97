#include <algorithm>
#include <numeric>
#include <set>

#include "backend/cuda/plan/layer_kernels.h"
#include "backend/cuda/plan/shortlist.h"
#include "backend/cuda/plan/source_text.h"

namespace boxkiln::cuda {
namespace {

constexpr std::int64_t kMostBoxExtent = 256;
constexpr std::int64_t kMostPatchTaps = 49;
constexpr std::int64_t kMostSumsEach = 128;
/// Threads that write results themselves also hold addresses and residuals.
constexpr std::int64_t kMostDirectSums = 80;
constexpr std::int64_t kBarrierBytes = 1024;
constexpr std::int64_t kSwizzleSpan = 1024;
/// Of a row of a tile, and of the part of it that one instruction multiplies.
constexpr std::int64_t kMostRowBytes = 128;
constexpr std::int64_t kProductBytes = 32;

/// A rectangle of output pixels whose input is loaded once, with its border, for all the taps.
struct Patch {
  std::int64_t height = 0;
  std::int64_t width = 0;
};

/// The `Tile` of pipelined_gemm.cuh.
struct Tiling {
  Patch patch;  ///< If empty, a tile is consecutive pixels, loaded again for each tap.
  /// Pixels, counting the border at the end of each row of a patch.
  std::int64_t positions = 0;
  std::int64_t channels = 0;
  /// Whether the channels are wgmma's rows, which come in 64s, and the positions its columns.
  bool swapped = false;
  int groups = 1;  ///< Warpgroups that share a tile.
  int teams = 1;
  int split = 1;
  std::int64_t depth = 64;  ///< Input channels in one load.
  int resident = 1;         ///< Blocks that fit on a multiprocessor.
  /// Whether the copy engine writes the results. If not, a block has one tile and its threads write it.
  bool staged = false;
  std::int64_t data_slots = 0;
  std::int64_t weight_slots = 0;  ///< With none, all the weights stay.

  bool has_patch() const { return patch.width > 0; }
  int warps() const { return 4 * groups * teams + 2 + result_slots(); }
  int result_slots() const { return staged ? teams : 0; }
  std::int64_t sums_each() const { return positions * channels / 128 / groups; }
};

std::int64_t bytes_of(const Layer::Rows& rows) {
  return static_cast<std::int64_t>(size_of(rows.element));
}

/// The channels of the result that the copy engine takes at once.
std::int64_t panel_of(const Layer& layer, const Tiling& tiling) {
  return std::gcd(tiling.channels, kMostRowBytes / bytes_of(layer.output));
}

/// The size of a patch's input, for one remainder of the strides.
Patch with_border(const WindowGeometry& window, const Patch& patch) {
  const auto border = [&](int axis) {
    return (window.kernel[axis] - 1) * window.dilations[axis] / window.strides[axis];
  };
  return {patch.height + border(0), patch.width + border(1)};
}

/// What follows from a tiling for a layer.
struct Sizes {
  Sizes(const Layer& layer, const Tiling& tiling, const Target& target) {
    const WindowGeometry& window = layer.window;
    const std::int64_t row_bytes = bytes_of(layer.data) * tiling.depth;
    std::int64_t places = ceil_div(layer.pixels(), tiling.positions);
    std::int64_t result_rows = tiling.positions;
    data_slot = data_bytes = tiling.positions * row_bytes;
    if (tiling.has_patch()) {
      const Patch& patch = tiling.patch;
      const Patch loaded = with_border(window, patch);
      const std::int64_t phases = window.strides[0] * window.strides[1];
      const std::int64_t last_shift = (loaded.height - patch.height + 1) * loaded.width - patch.width;
      places =
          layer.batch * ceil_div(window.output[0], patch.height) * ceil_div(window.output[1], patch.width);
      result_rows = patch.height * patch.width;
      data_bytes = phases * loaded.height * loaded.width * row_bytes;
      data_slot = phases * round_up((tiling.positions + last_shift) * row_bytes, kSwizzleSpan);
      load_taps = layer.taps();
    }
    data_slot = round_up(data_slot, kSwizzleSpan);
    all_loads = ceil_div(layer.inputs, tiling.depth) * layer.taps() / load_taps;
    loads = all_loads / tiling.split;
    weight_slot = round_up(tiling.channels * row_bytes, kSwizzleSpan);
    weight_bytes = loads * load_taps * tiling.channels * row_bytes;
    const std::int64_t panel = panel_of(layer, tiling);
    if (tiling.staged && layer.has_levels()) lists = 3 * tiling.channels * std::int64_t{sizeof(float)};
    results = tiling.result_slots() * tiling.channels / panel *
                  round_up(result_rows * panel * bytes_of(layer.output), kSwizzleSpan) +
              lists;
    const std::int64_t column_tiles = ceil_div(layer.outputs, tiling.channels);
    blocks = tiles = places * column_tiles * tiling.split;
    // A multiple of the column tiles, so that a block keeps to the same weights.
    const std::int64_t room = std::int64_t{target.multiprocessors} * tiling.resident;
    if (tiling.staged)
      blocks = std::min(tiles, std::max<std::int64_t>(room / column_tiles, 1) * column_tiles);
    turns = ceil_div(tiles, blocks);
  }

  std::int64_t shared_bytes(const Tiling& tiling) const {
    const std::int64_t weights =
        tiling.weight_slots > 0 ? tiling.weight_slots * weight_slot : round_up(weight_bytes, kSwizzleSpan);
    const std::int64_t spilled = tiling.staged ? 0 : tiling.positions * (tiling.channels + 8) * 4;
    return std::max(tiling.data_slots * data_slot + weights + results, spilled) + kBarrierBytes;
  }

  std::int64_t load_taps = 1;
  std::int64_t lists = 0;  ///< Bytes of constants for each channel. They end the results.
  std::int64_t all_loads, loads, tiles, blocks, turns;
  std::int64_t data_bytes, data_slot, weight_bytes, weight_slot, results;
};

/// Shares out a block's memory. False if the rings would be too short to work.
bool choose_slots(Tiling& tiling, const Sizes& sizes, const Target& target) {
  const std::int64_t most = target.shared_bytes_each(tiling.resident);
  const std::int64_t room = most - kBarrierBytes - sizes.results;
  const std::int64_t loads = sizes.turns * sizes.loads;
  const std::int64_t steps = loads * sizes.load_taps;
  const std::int64_t least_data = std::min<std::int64_t>(loads, tiling.has_patch() ? 2 : 3);
  const std::int64_t beside_all_weights =
      (room - round_up(sizes.weight_bytes, kSwizzleSpan)) / sizes.data_slot;
  if (beside_all_weights >= least_data && (sizes.turns > 1 || tiling.resident > 1)) {
    tiling.data_slots = std::min({beside_all_weights, loads, std::int64_t{16}});
    tiling.weight_slots = 0;
  } else {
    const std::int64_t even = room / (sizes.data_slot + sizes.load_taps * sizes.weight_slot);
    tiling.data_slots = std::clamp<std::int64_t>(std::min(even, loads), least_data, 16);
    tiling.weight_slots =
        std::min({(room - tiling.data_slots * sizes.data_slot) / sizes.weight_slot, steps, std::int64_t{32}});
    if (tiling.weight_slots < std::min<std::int64_t>(steps, 3)) return false;
  }
  return sizes.shared_bytes(tiling) <= most;
}

bool has_registers(const Tiling& tiling) {
  constexpr int kRegistersOfAScheduler = 512;
  constexpr int kBesideSums = 24;
  const std::int64_t each = kRegistersOfAScheduler / ceil_div(tiling.warps() * tiling.resident, 4) / 8 * 8;
  return tiling.sums_each() * 9 / 8 + kBesideSums <= each;
}

/// A rough count of clock cycles. It only has to put the good tilings near the front.
double estimate_cycles(const Layer& layer, const Tiling& tiling, const Sizes& sizes, const Target& target) {
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const double rows = real(tiling.swapped ? tiling.channels : tiling.positions);
  const double columns = real(tiling.swapped ? tiling.positions : tiling.channels);
  const double products = real(ceil_div(layer.inputs * bytes_of(layer.data), kProductBytes) * layer.taps()) /
                          tiling.split * rows / 64;
  const double multiplying =
      products * std::max(columns / 2, 20 + columns / 4) + 15 * real(sizes.loads * sizes.load_taps);
  const bool streams_weights = tiling.weight_slots > 0;
  const double bytes = real(sizes.loads * sizes.data_bytes + (streams_weights ? sizes.weight_bytes : 0));
  const double in_flight =
      real(tiling.data_slots * sizes.data_bytes + tiling.weight_slots * sizes.weight_slot) * tiling.resident;
  const double loading =
      bytes / std::min({52.0, in_flight / 1200, real(tiling.depth * bytes_of(layer.data) / 2)});
  const bool is_costly = layer.epilogue.first && layer.epilogue.first.function == Function::silu;
  const double finishing = rows * columns / tiling.groups *
                               (tiling.staged ? (is_costly            ? 1 / 14.0
                                                 : layer.has_levels() ? 1 / 20.0
                                                                      : 1 / 30.0)
                                              : 0.03 + 0.06 / tiling.split) +
                           (tiling.split > 1 ? 600 + rows * columns / 4 : 0);
  const double each = real(ceil_div(sizes.tiles, target.multiprocessors_for(tiling.split)));
  const double overlap = std::min<double>(tiling.teams * tiling.resident, each);
  const double steady =
      std::max({multiplying, loading, (std::max(multiplying, loading) + finishing + 200) / overlap});
  // Loads also take bandwidth from the tensor cores, even where they hide behind them.
  const double each_start = (tiling.staged ? 60 : 1800) + 0.15 * loading;
  return (each - 1) * (steady + each_start) + std::max(multiplying, loading) + finishing +
         (tiling.resident == 1 ? 2000 : 0);
}

bool takes_patches(const Layer& layer) {
  const WindowGeometry& window = layer.window;
  const auto uses_every_phase = [&](int axis) {
    return window.strides[axis] == 1 ||
           (window.strides[axis] == 2 && window.kernel[axis] > 1 && window.dilations[axis] == 1);
  };
  return layer.taps() > 1 && layer.taps() <= kMostPatchTaps && uses_every_phase(0) && uses_every_phase(1);
}

/// The patch of at most so many positions that covers the output with the fewest loads.
Patch best_patch(const WindowGeometry& window, std::int64_t positions) {
  Patch best;
  std::pair<std::int64_t, std::int64_t> least{INT64_MAX, 0};
  for (std::int64_t width = 1; width <= std::min({window.output[1], positions, kMostBoxExtent}); ++width) {
    const std::int64_t tallest = (positions - width) / with_border(window, {1, width}).width + 1;
    const std::int64_t down = ceil_div(window.output[0], std::min(tallest, kMostBoxExtent));
    const Patch patch{ceil_div(window.output[0], down), width};
    const Patch loaded = with_border(window, patch);
    const std::pair cost{down * ceil_div(window.output[1], width), loaded.height * loaded.width};
    const bool fits =
        std::max(loaded.height * window.strides[0], loaded.width * window.strides[1]) <= kMostBoxExtent;
    if (fits && cost < least) std::tie(least, best) = std::pair{cost, patch};
  }
  return best;
}

/// Tilings with only their shape filled in.
std::vector<Tiling> tile_shapes(const Layer& layer) {
  std::set<std::int64_t> widths;
  for (const std::int64_t most : {32, 64, 128, 256})
    widths.insert(round_up(ceil_div(layer.outputs, ceil_div(layer.outputs, most)), 16));
  std::vector<Tiling> shapes;
  const auto add = [&](const Patch& patch, std::int64_t positions, std::int64_t channels, bool swapped) {
    for (const int groups : {1, 2}) {
      const Tiling shape{patch, positions, channels, swapped, groups};
      const bool fits_a_box = shape.has_patch() || positions <= kMostBoxExtent;
      if ((swapped ? channels : positions) % (64 * groups) == 0 && shape.sums_each() <= kMostSumsEach &&
          fits_a_box)
        shapes.push_back(shape);
    }
  };
  const std::int64_t column_unit = layer.math == Precision::int8 ? 16 : 8;
  for (const std::int64_t positions : {32, 48, 64, 80, 96, 112, 128, 160, 192, 208, 224, 240, 256, 512}) {
    std::vector<std::pair<Patch, std::int64_t>> forms{{{}, positions}};
    if (const Patch patch = takes_patches(layer) ? best_patch(layer.window, positions) : Patch{};
        patch.width > 0)
      forms.emplace_back(patch, (patch.height - 1) * with_border(layer.window, patch).width + patch.width);
    for (const auto& [patch, used] : forms) {
      for (const std::int64_t channels : widths) add(patch, round_up(used, 64), channels, false);
      for (const std::int64_t channels : {64, 128, 256}) {
        if (used <= 256 && channels < layer.outputs + 64)
          add(patch, round_up(used, column_unit), channels, true);
      }
    }
  }
  return shapes;
}

TensorMap map_of(LayerArgument argument, std::int64_t channels, const Layer::Rows& rows, const Shape& extents,
                 Shape box) {
  return {argument, rows.element, {channels, extents[0], extents[1], extents[2]}, rows.pitch, std::move(box)};
}

/// In the order of PipelinedArguments.
std::vector<TensorMap> tensor_maps(const Layer& layer, const Tiling& tiling) {
  const WindowGeometry& window = layer.window;
  const Shape one_row{layer.pixels(), 1, 1};
  TensorMap data = map_of(kData, layer.inputs, layer.data,
                          layer.pointwise() ? one_row : Shape{window.input[1], window.input[0], layer.batch},
                          {tiling.depth, tiling.positions, 1, 1});
  if (!layer.pointwise()) data.steps = {1, window.strides[1], window.strides[0], 1};
  if (tiling.has_patch()) {
    const Patch loaded = with_border(window, tiling.patch);
    data.box = {tiling.depth, loaded.width * window.strides[1], loaded.height * window.strides[0], 1};
  } else if (!layer.pointwise()) {
    data.window_bounds = window_bounds(window);
  }
  const TensorMap weights = map_of(kWeights, layer.inputs, {layer.data.element, layer.inputs},
                                   {layer.taps(), layer.outputs, 1}, {tiling.depth, 1, tiling.channels, 1});
  if (!tiling.staged) return {data, weights, data, data};
  const auto result = [&](LayerArgument argument, const Layer::Rows& rows) {
    if (!tiling.has_patch())
      return map_of(argument, layer.outputs, rows, one_row,
                    {panel_of(layer, tiling), tiling.positions, 1, 1});
    return map_of(argument, layer.outputs, rows, {window.output[1], window.output[0], layer.batch},
                  {panel_of(layer, tiling), tiling.patch.width, tiling.patch.height, 1});
  };
  const TensorMap output = result(kOutput, layer.output);
  return {data, weights, output, layer.residual.pitch != 0 ? result(kResidual, layer.residual) : output};
}

std::string name_of(const Tiling& tiling) {
  const std::string pixels = tiling.has_patch() ? text("{}x{}", tiling.patch.height, tiling.patch.width)
                                                : text("{}", tiling.positions);
  std::string name = text("tma {}x{}{} k{} {}x{}x{}", pixels, tiling.channels, tiling.swapped ? "t" : "",
                          tiling.depth, tiling.resident, tiling.teams, tiling.groups);
  if (tiling.split > 1) return name + text(" split {}", tiling.split);
  return !tiling.staged ? name + " direct" : name;
}

Kernel make_kernel(const Layer& layer, const Tiling& tiling, const Target& target) {
  const Sizes sizes(layer, tiling, target);
  const auto shared_bytes = static_cast<int>(sizes.shared_bytes(tiling));
  const std::string tile = constants_source({{"Height", tiling.patch.height},
                                             {"Width", tiling.patch.width},
                                             {"Positions", tiling.positions},
                                             {"Channels", tiling.channels},
                                             {"Swapped", tiling.swapped},
                                             {"Groups", tiling.groups},
                                             {"Teams", tiling.teams},
                                             {"Split", tiling.split},
                                             {"Depth", tiling.depth},
                                             {"Panel", panel_of(layer, tiling)},
                                             {"Staged", tiling.staged},
                                             {"DataSlots", tiling.data_slots},
                                             {"WeightSlots", tiling.weight_slots},
                                             {"DataSlotBytes", sizes.data_slot},
                                             {"ListsOffset", shared_bytes - kBarrierBytes - sizes.lists},
                                             {"BarrierOffset", shared_bytes - kBarrierBytes},
                                             {"ResidentBlocks", tiling.resident},
                                             {"Blocks", sizes.blocks}});
  const int threads = 32 * tiling.warps();
  const std::string source =
      "#include \"pipelined_gemm.cuh\"\n" + layer_source(layer) + "struct Tile {\n" + tile + "};\n" +
      wgmma_source(layer, tiling.swapped ? tiling.positions : tiling.channels, tiling.swapped) +
      shared_entry_point(threads, tiling.resident, tiling.split, "PipelinedArguments",
                         "PipelinedGemm<Layer, Tile, Instruction>");
  return {name_of(tiling), source, sizes.blocks, threads, shared_bytes, tensor_maps(layer, tiling)};
}

bool suits_copy_engine(const Layer& layer, const Target& target) {
  // It can only pad with zeros.
  if (!target.has_wgmma() || (layer.math != Precision::fp16 && layer.math != Precision::int8) ||
      layer.groups > 1 || layer.transposed || layer.pads_with_zero_point())
    return false;
  const WindowGeometry& window = layer.window;
  const auto is_near = [](std::int64_t offset) { return std::abs(offset) < 128; };
  return std::ranges::max(window.strides) <= 8 && std::ranges::all_of(window_bounds(window), is_near) &&
         is_near(std::ranges::max(window.kernel) * std::ranges::max(window.dilations));
}

/// The ways to run tiles of one shape.
std::vector<Tiling> arrangements(const Layer& layer, Tiling tiling) {
  // A result takes the place of its residual.
  const bool can_stage = layer.output.element != DataType::float32 &&
                         (layer.residual.pitch == 0 || bytes_of(layer.residual) == bytes_of(layer.output));
  std::vector<Tiling> all;
  for (tiling.resident = 1; tiling.resident <= 2; ++tiling.resident) {
    for (const auto& [teams, staged, split] :
         {std::tuple{1, false, 1}, {1, false, 2}, {1, false, 4}, {1, false, 8}, {1, true, 1}, {2, true, 1}}) {
      tiling.teams = teams;
      tiling.staged = staged;
      tiling.split = split;
      const bool can_write = staged ? can_stage : tiling.sums_each() <= kMostDirectSums * split;
      if (can_write && has_registers(tiling)) all.push_back(tiling);
    }
  }
  return all;
}

}  // namespace

std::vector<Kernel> pipelined_kernels(const Layer& layer, const Target& target, int wanted) {
  if (wanted == 0 || !suits_copy_engine(layer, target)) return {};
  Shortlist<Tiling> shortlist;
  const std::int64_t deepest = kMostRowBytes / bytes_of(layer.data);
  const std::int64_t depth = layer.inputs > deepest / 2 ? deepest : round_up(layer.inputs, deepest / 4);
  for (Tiling shape : tile_shapes(layer)) {
    // Shallower loads make room for the four patches of a strided layer.
    const bool strided = shape.has_patch() && layer.window.strides != Shape{1, 1};
    shape.depth = strided ? std::min(depth, deepest / 2) : depth;
    for (Tiling& tiling : arrangements(layer, shape)) {
      const Sizes sizes(layer, tiling, target);
      const bool needless =
          (tiling.split > 1 && sizes.tiles > 2 * target.multiprocessors) || tiling.teams > sizes.turns;
      if (needless || sizes.all_loads % tiling.split != 0 || !choose_slots(tiling, sizes, target)) continue;
      shortlist.offer({tiling.has_patch(), tiling.channels > 32, tiling.groups, tiling.teams, tiling.split,
                       tiling.resident, tiling.staged},
                      estimate_cycles(layer, tiling, sizes, target), tiling);
    }
  }
  std::vector<Kernel> kernels;
  for (const Tiling& tiling : shortlist.best(wanted)) kernels.push_back(make_kernel(layer, tiling, target));
  return kernels;
}

}  // namespace boxkiln::cuda
