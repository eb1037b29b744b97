#include "backend/cpu/steps/planned_layer.h"
#include "backend/cpu/steps/steps.h"

namespace boxkiln::cpu {
namespace {

using Job = ConvolveLevelsJob;
/// Copies of the input should leave room in a core's L2 cache for the weights.
constexpr Index kCopiedBytes = 160 << 10;

/// A layer's weights as ConvolveLevelsJob reads them.
struct PackedLevels {
  PackedLevels(const PlannedLayer& planned, const Tensor& weights)
      : channels(weights.shape()[1]), words(ceil_div(channels * planned.taps(), has_vnni() ? 4 : 2)) {
    const Index lanes = lanes_of(best_isa());
    const Index tile = Job::tile_vectors(best_isa()) * lanes;
    const Index group_size = planned.layer.filters / (planned.layer.channels / channels);
    for (Index first = 0; first < planned.layer.filters; first = panels.back().filters.end) {
      const Index group = first / group_size;
      const Index end = std::min(first + LevelPanel::kMostFilters, (group + 1) * group_size);
      panels.push_back({{first, end}, group * channels, std::ssize(packed)});
      for (Index start = first; start < end; start += tile) {
        const Index width = round_up(std::min(tile, end - start), lanes);
        const Index offset = std::ssize(packed);
        packed.resize(offset + (1 + words) * width);
        for (Index filter = start; filter < std::min(start + tile, end); ++filter)
          pack(planned, weights, filter, &packed[offset + filter - start], width);
      }
    }
  }

  /// Fills one lane. Its sum starts at minus what the data's zero point will add to it.
  void pack(const PlannedLayer& planned, const Tensor& weights, Index filter, std::int32_t* lane,
            Index width) const {
    const Index taps = planned.taps();
    const std::int8_t* levels = weights.values<std::int8_t>().data() + filter * channels * taps;
    const int bits = has_vnni() ? 8 : 16;
    std::int32_t* word = lane + width;
    int shift = 0;
    std::int32_t total = 0;
    for (Index tap = 0; tap < taps; ++tap) {
      for (Index channel = 0; channel < channels; ++channel) {
        const std::int8_t level = levels[channel * taps + tap];
        total += level;
        *word |= (level & ((1 << bits) - 1)) << shift;
        shift = (shift + bits) % 32;
        if (shift == 0) word += width;
      }
    }
    *lane = -total * unsigned_level(planned.input_zero, planned.input.element);
  }

  Index channels;
  Index words;
  std::vector<LevelPanel> panels;
  std::vector<std::int32_t> packed;
};

/// How a convolution is cut into tasks.
struct Split {
  int filter_parts = 1;
  int pixel_parts = 1;
};

/// Every thread reads all of what is not split, so the larger of the weights and the input is.
Split split_of(const Builder& builder, const PlannedLayer& planned, const PackedLevels& weights) {
  const Index pixels = planned.pixels();
  const Index tiles = ceil_div(pixels, Job::kTilePixels);
  const Index panels = std::ssize(weights.panels);
  const double cycles = static_cast<double>(pixels) * std::ssize(weights.packed) / lanes_of(best_isa());
  const Index tasks = builder.tasks_for(cycles, tiles * panels);
  const Index threads = std::min<Index>(tasks, builder.threads());
  const bool splits_filters =
      2 * pixels * planned.layer.channels < planned.layer.filters * weights.channels * planned.taps();
  const Index filter_parts = splits_filters ? std::min(panels, threads) : 1;
  const Index sharers = ceil_div(threads, filter_parts);
  const Index each = std::max<Index>(std::min(tasks / threads, pixels / Job::kMostBlockPixels / sharers), 1);
  return {static_cast<int>(filter_parts), static_cast<int>(std::min(sharers * each, tiles))};
}

/// The input rows that some output rows need.
Interval reach_of(const Slide& slide, Interval rows) {
  const Index last = slide.origin(rows.end - 1) + (slide.kernel - 1) * slide.dilation;
  return {std::max<Index>(slide.origin(rows.begin), 0), std::min(last + 1, slide.input)};
}

/// Writes rows of one image as dense floats, less their zero point. The result addresses them as the image.
Pictures centred_rows(const Task& task, const PlannedLayer& planned, Index image, Interval rows, float* to) {
  constexpr float kOne = 1;
  const AnyPictures input = task.any_pictures(planned.input);
  const Index channels = planned.layer.channels;
  const Index row_size = planned.layer.columns.input * channels;
  const Pictures centred{to - rows.begin * row_size, 0, row_size, channels};
  const Index joined = input.column_stride == channels ? planned.layer.columns.input : 1;
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index column = 0; column < planned.layer.columns.input; column += joined) {
      execute(DequantizeJob{input.at(image, row, column),
                            {&kOne, true},
                            {input.element, planned.input_zero},
                            centred.at(0, row, column),
                            joined * channels});
    }
  }
  return centred;
}

}  // namespace

void add_level_convolution(Builder& builder, const PlannedLayer& planned, const Tensor& weights) {
  const PackedLevels levels(planned, weights);
  const View packed = builder.add_aligned(levels.packed);
  const Split split = split_of(builder, planned, levels);
  const Index window_bytes = levels.words * sizeof(std::int32_t);
  const Index block_pixels = round_up(
      std::clamp<Index>(std::min(kCopiedBytes / window_bytes, planned.pixels()), 1, Job::kMostBlockPixels),
      Job::kTilePixels);
  const auto run = [=, panels = levels.panels, channels = levels.channels,
                    words = levels.words](const Task& task) {
    const Finish finish = planned.finishing->bound(task);
    const Interval parts = task.share(split.filter_parts * split.pixel_parts);
    for (Index part = parts.begin; part < parts.end; ++part) {
      const Interval filters = share_of(std::ssize(panels), part / split.pixel_parts, split.filter_parts);
      execute(Job{planned.layer.rows, planned.layer.columns, channels, task.any_pictures(planned.input),
                  planned.input_zero, has_vnni(), words, task.data<std::int32_t>(packed),
                  std::span(panels).subspan(filters.begin, filters.size()), finish,
                  share_of(planned.pixels(), part % split.pixel_parts, split.pixel_parts, Job::kTilePixels),
                  block_pixels, task.scratch});
    }
  };
  builder.add({.tactic = kernel_tactic(has_vnni() ? "int8 vnni" : "int8 pairs"),
               .operands = {planned.input, planned.output, planned.residual, packed},
               .tasks = split.filter_parts * split.pixel_parts,
               .run = run,
               .scratch_bytes = static_cast<std::size_t>(block_pixels * window_bytes),
               .multiply_adds = planned.output.size() * levels.channels * planned.taps(),
               .precision = Precision::int8});
}

/// Its sums are short, so floats hold them exactly, and the kernel for floats serves a band of rows at a
/// time.
void add_level_depthwise(Builder& builder, const PlannedLayer& planned, const View& weights) {
  const Slide& rows = planned.layer.rows;
  const Index channels = planned.layer.channels;
  const Index width = planned.layer.columns.output;
  const bool reads_levels = is_eight_bit(planned.input.element);
  const Index row_bytes = planned.layer.columns.input * channels * sizeof(float);
  const Index band = std::clamp<Index>(kCopiedBytes / row_bytes / rows.stride, 4, 16);
  const Index band_reach =
      std::min((band - 1) * rows.stride + (rows.kernel - 1) * rows.dilation + 1, rows.input);
  const Index sums_bytes = round_up(width * channels * sizeof(float), kAlignment);
  const Index lines = planned.output.shape[0] * rows.output;
  const auto run = [=](const Task& task) {
    const Finish finish = planned.finishing->bound(task);
    Layer layer = planned.bound(task);
    layer.output = {reinterpret_cast<float*>(task.scratch), 0, 0, channels};
    const Interval share = task.share(lines);
    for (Index line = share.begin; line < share.end;) {
      const Index row = line % rows.output;
      const Index count = std::min({band, share.end - line, rows.output - row});
      if (reads_levels) {
        layer.input = centred_rows(task, planned, line / rows.output, reach_of(rows, {row, row + count}),
                                   reinterpret_cast<float*>(task.scratch + sums_bytes));
      }
      for (const Index end = line + count; line < end; ++line) {
        execute(
            ChannelWindowJob{layer, ChannelWindowJob::Mode::convolve, task.data(weights), {line, line + 1}});
        execute(FinishJob{
            finish, layer.output.data, channels, {line * width, (line + 1) * width}, {0, channels}});
      }
    }
  };
  const Index terms = planned.output.size() * planned.taps();
  builder.add(
      {.tactic = kernel_tactic(reads_levels ? "int8 depthwise" : "depthwise"),
       .operands = {planned.input, planned.output, planned.residual, weights},
       .tasks = builder.tasks_for(static_cast<double>(terms) / std::min<Index>(channels, 8), lines),
       .run = run,
       .scratch_bytes = static_cast<std::size_t>(sums_bytes + (reads_levels ? band_reach * row_bytes : 0)),
       .multiply_adds = terms,
       .precision = reads_levels ? Precision::int8 : Precision::fp32});
}

void add_level_pool(Builder& builder, const PlannedLayer& planned) {
  const Layer& layer = planned.layer;
  const Index lines = planned.output.shape[0] * layer.rows.output;
  const auto run = [=](const Task& task) {
    execute(MaxLevelsJob{layer.rows, layer.columns, layer.channels, task.any_pictures(planned.input),
                         task.any_pictures(planned.output), task.share(lines)});
  };
  const double cycles = 2.0 * planned.pixels() * planned.taps() * ceil_div(layer.channels, 32);
  builder.add({.tactic = kernel_tactic("int8 pool"),
               .operands = {planned.input, planned.output},
               .tasks = builder.tasks_for(cycles, lines),
               .run = run,
               .precision = Precision::int8});
}

}  // namespace boxkiln::cpu
