#include "backend/cpu/kernels/bytes.h"
#include "backend/cpu/kernels/finish.h"

namespace boxkiln::cpu {
namespace BOXKILN_ISA {
namespace {

/// Rounds halves to even before the zero point is added. Only the low byte of each lane counts.
BOXKILN_INLINE Ints nearest_levels(Vec steps, Vec low, Vec high, int zero) {
  constexpr float kKeepsNoFraction = 0x1.8p23F;
  return reinterpret_cast<Ints>(min(max(steps, low), high) + kKeepsNoFraction) + zero;
}

/// Calls `action(position, count, steps)` for each vector.
template <class Action>
BOXKILN_INLINE void for_steps(Steps steps, Index size, Action action) {
  const auto with = [&](auto steps_at) __attribute__((always_inline)) {
    for_vectors(
        size, [&](Index at, Index count)
                  __attribute__((always_inline)) { action(at, count, steps_at(at, count)); });
  };
  if (steps.is_uniform) return with([step = splat(*steps.values)](Index, Index) { return step; });
  with([&](Index at, Index count) { return load(steps.values + at, count); });
}

// Jobs are taken by value, since a store of bytes might change anything that is not local.
void run(QuantizeJob job) {
  const Vec low = splat(job.levels.lowest() - job.levels.zero);
  const Vec high = splat(job.levels.highest() - job.levels.zero);
  for_steps(
      job.steps, job.count, [&](Index at, Index count, Vec steps) __attribute__((always_inline)) {
        store_levels(job.output + at,
                     nearest_levels(load(job.input + at, count) / steps, low, high, job.levels.zero), count);
      });
}

void run(DequantizeJob job) {
  const int sign = sign_bit(job.levels.element);
  const int zero = unsigned_level(job.levels.zero, job.levels.element);
  for_steps(
      job.steps, job.count, [&](Index at, Index count, Vec steps) __attribute__((always_inline)) {
        store(job.output + at, to_floats((load_levels(job.input + at, count) ^ sign) - zero) * steps, count);
      });
}

constexpr int kTilePixels = 16;
constexpr int kTileFilters = 128;

/// What one pass works on.
struct Tile {
  const float* input;
  Index input_stride;
  Index pixels;
  Index first_filter;
  Index filters;
  const float* constants;  ///< Of the first filter.
  Index field_size;
  const Byte* const* residual;  ///< For each pixel, as is the output.
  int residual_sign;
  Byte* const* output;
  Index output_offset;
  int output_zero;
};

enum class Kind { none, floats, levels };

template <Kind kResidual, Kind kOutput>
void run_pass(Tile tile) {
  for (Index pixel = 0; pixel < tile.pixels; ++pixel) {
    const float* input = tile.input + pixel * tile.input_stride;
    const Byte* residual = tile.residual[pixel];
    Byte* output = tile.output[pixel];
    for_vectors(
        tile.filters, [&](Index at, Index count) __attribute__((always_inline)) {
          using enum FinishPass::Field;
          const auto field = [&](Index index) { return load(tile.constants + index * tile.field_size + at); };
          Vec x = load(input + at, count) * field(kGain) + field(kOffset);
          const Index filter = tile.first_filter + at;
          if constexpr (kResidual == Kind::floats) {
            x += load(reinterpret_cast<const float*>(residual) + filter, count) * field(kResidualGain);
          } else if constexpr (kResidual == Kind::levels) {
            x += to_floats(load_levels(residual + filter, count) ^ tile.residual_sign) * field(kResidualGain);
          }
          const Index target = tile.output_offset + at;
          if constexpr (kOutput == Kind::floats) {
            store(reinterpret_cast<float*>(output) + target, min(field(kHigh), max(field(kLow), x)), count);
          } else {
            store_levels(output + target, nearest_levels(x, field(kLow), field(kHigh), tile.output_zero),
                         count);
          }
        });
  }
}

template <Kind kOutput>
void run_pass(const Tile& tile, const FinishPass& pass, const AnyPictures& residual) {
  if (!pass.adds_residual) return run_pass<Kind::none, kOutput>(tile);
  if (residual.element == DataType::float32) return run_pass<Kind::floats, kOutput>(tile);
  run_pass<Kind::levels, kOutput>(tile);
}

/// All but the last pass write to a few whole vectors for each pixel, on which activations work.
void run_passes(const Finish& finish, Tile tile) {
  Vec between[kTilePixels * kTileFilters / kLanes];
  Byte* lines[kTilePixels];
  const Index vectors = ceil_div(tile.filters, kLanes);
  for (const FinishPass& pass : finish.passes.first(finish.passes.size() - 1)) {
    for (Index pixel = 0; pixel < tile.pixels; ++pixel) {
      lines[pixel] = reinterpret_cast<Byte*>(between + pixel * vectors);
      if (&pass == finish.passes.data()) between[(pixel + 1) * vectors - 1] = Vec{};
    }
    Tile inner = tile;
    inner.output = lines;
    inner.output_offset = 0;
    run_pass<Kind::floats>(inner, pass, finish.residual);
    activate(pass.activation, between, tile.pixels * vectors);
    tile.input = reinterpret_cast<const float*>(between);
    tile.input_stride = vectors * kLanes;
    tile.constants += FinishPass::kFields * finish.field_size;
  }
  if (finish.output.element == DataType::float32)
    return run_pass<Kind::floats>(tile, finish.passes.back(), finish.residual);
  run_pass<Kind::levels>(tile, finish.passes.back(), finish.residual);
}

void run(const FinishJob& job) {
  const Finish& finish = job.finish;
  Position at = Position::of(job.pixels.begin, finish.height, finish.width);
  for (Index done = 0; done < job.pixels.size(); done += kTilePixels) {
    const Index pixels = std::min<Index>(job.pixels.size() - done, kTilePixels);
    const Byte* residual[kTilePixels];
    Byte* output[kTilePixels];
    for (Index pixel = 0; pixel < pixels;) {
      const Index count = std::min(pixels - pixel, finish.width - at.column);
      const Byte* next_residual = finish.residual.at(at.image, at.row, at.column);
      Byte* next_output = finish.output.at(at.image, at.row, at.column);
      for (const Index end = pixel + count; pixel < end; ++pixel) {
        residual[pixel] = std::exchange(next_residual, next_residual + finish.residual.column_stride);
        output[pixel] = std::exchange(next_output, next_output + finish.output.column_stride);
      }
      at.advance(count, finish.height, finish.width);
    }
    for (Index filter = job.filters.begin; filter < job.filters.end; filter += kTileFilters) {
      run_passes(finish, {job.sums + done * job.pixel_stride + filter - job.filters.begin, job.pixel_stride,
                          pixels, filter, std::min<Index>(job.filters.end - filter, kTileFilters),
                          finish.constants + filter, finish.field_size, residual,
                          sign_bit(finish.residual.element), output, filter, finish.output_zero});
    }
  }
}

}  // namespace
}  // namespace BOXKILN_ISA

BOXKILN_KERNEL(QuantizeJob)
BOXKILN_KERNEL(DequantizeJob)
BOXKILN_KERNEL(FinishJob)

}  // namespace boxkiln::cpu
