#include "backend/cpu/kernels/finish.h"

namespace boxkiln::cpu {
namespace BOXKILN_ISA {
namespace {

constexpr int kQueuedPixels = 48;
constexpr int kTallestTile = 8;

/// Output pixels waiting to be computed, each with the corner of its window.
struct Queue {
  const Index* offsets;
  int capacity;
  int size = 0;
  const float* corner[kQueuedPixels + kTallestTile];
  const float* residual[kQueuedPixels + kTallestTile];
  float* output[kQueuedPixels + kTallestTile];
};

/// The sums of kPixels pixels and kVectors vectors of filters stay in registers.
template <int kPixels, int kVectors>
[[gnu::noinline]] void multiply_panel(const ConvolveJob& job, const Panel& panel, const Queue& queue) {
  const Layer& layer = job.layer;
  const Index terms = std::ssize(job.offsets);
  const float* bias = job.weights + panel.offset;
  Index filter[kVectors];
  for (int vector = 0; vector < kVectors; ++vector) {
    filter[vector] = vector_start(panel.first + vector, layer.filters, kLanes);
  }
  for (int first = 0; first < queue.size; first += kPixels) {
    Vec sums[kPixels * kVectors];
    const float* corner[kPixels];
    BOXKILN_UNROLL
    for (int index = 0; index < kPixels * kVectors; ++index) {
      sums[index] = load(bias + index % kVectors * kLanes);
      corner[index / kVectors] = queue.corner[first + index / kVectors];
    }
    const float* weights = bias;
    const Index* offset = queue.offsets;
    const Index* const end = offset + terms;
    do {
      weights += kVectors * kLanes;
      Vec factors[kVectors];
      BOXKILN_UNROLL
      for (int vector = 0; vector < kVectors; ++vector)
        factors[vector] = pinned(load(weights + vector * kLanes));
      BOXKILN_UNROLL
      for (int index = 0; index < kPixels * kVectors; ++index) {
        sums[index] += corner[index / kVectors][*offset] * factors[index % kVectors];
      }
    } while (++offset != end);
    finish(
        layer, sums, kVectors > 1 ? kLanes : layer.filters,
        [&](int index) { return queue.residual[first + index / kVectors] + filter[index % kVectors]; },
        [&](int index) { return queue.output[first + index / kVectors] + filter[index % kVectors]; });
  }
}

/// With too few filters to fill a vector, the lanes run along the input's channels.
[[gnu::noinline]] void dot_panel(const ConvolveJob& job, const Panel& panel, const Queue& queue) {
  const float* bias = job.weights + panel.offset;
  for (int first = 0; first < queue.size; first += kTallestTile) {
    Vec sums[kTallestTile] = {};
    for (Index term = 0; term < std::ssize(job.offsets); term += kLanes) {
      const Vec factors = load(bias + kLanes + term);
      BOXKILN_UNROLL
      for (int pixel = 0; pixel < kTallestTile; ++pixel) {
        sums[pixel] += load(queue.corner[first + pixel] + queue.offsets[term]) * factors;
      }
    }
    change_all(sums, [&](Vec sum) { return sum_of_lanes(sum) + *bias; });
    finish(
        job.layer, sums, 1, [&](int pixel) { return queue.residual[first + pixel] + panel.first; },
        [&](int pixel) { return queue.output[first + pixel] + panel.first; });
  }
}

void flush(const ConvolveJob& job, Queue& queue) {
  if (queue.size == 0) return;
  // A short last tile computes its last pixel several times.
  for (int extra = queue.size; extra < queue.size + kTallestTile; ++extra) {
    queue.corner[extra] = queue.corner[queue.size - 1];
    queue.residual[extra] = queue.residual[queue.size - 1];
    queue.output[extra] = queue.output[queue.size - 1];
  }
  for (const Panel& panel : job.panels) {
    if (panel.vectors == 0) dot_panel(job, panel, queue);
    if (panel.vectors == 1) multiply_panel<kTallestTile, 1>(job, panel, queue);
    if (panel.vectors == 2) multiply_panel<6, 2>(job, panel, queue);
    if (panel.vectors == 3) multiply_panel<4, 3>(job, panel, queue);
  }
  queue.size = 0;
}

/// Queues `count` pixels of one row.
BOXKILN_INLINE void enqueue(const ConvolveJob& job, Queue& queue, Position at, const float* corner,
                            Index count) {
  const Layer& layer = job.layer;
  const Index corner_step = layer.columns.stride * layer.input.column_stride;
  const Index output_step = layer.output.column_stride;
  const Index residual_step = layer.residual.column_stride;
  float* output = layer.output.at(at.image, at.row, at.column);
  const float* residual = layer.residual.at(at.image, at.row, at.column);
  for (int slot = queue.size; slot < queue.size + count; ++slot) {
    queue.corner[slot] = std::exchange(corner, corner + corner_step);
    queue.output[slot] = std::exchange(output, output + output_step);
    queue.residual[slot] = std::exchange(residual, residual + residual_step);
  }
  queue.size += static_cast<int>(count);
  if (queue.size == queue.capacity) flush(job, queue);
}

void copy_window(const Layer& layer, Position at, float* to) {
  const Index channels = layer.channels;
  const Index channel_stride = layer.input.channel_stride;
  const Interval rows = layer.rows.taps(at.row);
  const Interval columns = layer.columns.taps(at.column);
  for_vectors(layer.rows.kernel * layer.columns.kernel * channels,
              [&](Index term, Index count) { store(to + term, Vec{}, count); });
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index column = columns.begin; column < columns.end; ++column) {
      const float* from = layer.input.at(at.image, layer.rows.origin(at.row) + row * layer.rows.dilation,
                                         layer.columns.origin(at.column) + column * layer.columns.dilation);
      float* tap = to + (row * layer.columns.kernel + column) * channels;
      if (channel_stride == 1) {
        for_vectors(channels,
                    [&](Index first, Index count) { store(tap + first, load(from + first, count), count); });
      } else {
        for (Index channel = 0; channel < channels; ++channel) tap[channel] = from[channel * channel_stride];
      }
    }
  }
}

void run(const ConvolveJob& job) {
  const Layer& layer = job.layer;
  Queue inner;
  inner.offsets = job.offsets.data();
  inner.capacity = kQueuedPixels;
  Queue edge;
  edge.offsets = job.copied_offsets;
  edge.capacity = ConvolveJob::kEdgePixels;

  const Interval rows = layer.rows.interior();
  const Interval columns = layer.columns.interior();
  const Index width = layer.columns.output;
  Position at = Position::of(job.pixels.begin, layer.rows.output, width);
  for (Index left = job.pixels.size(); left > 0;) {
    Index count = 1;
    if (at.row >= rows.begin && at.row < rows.end && at.column >= columns.begin && at.column < columns.end) {
      count = std::min({left, columns.end - at.column, Index{inner.capacity - inner.size}});
      enqueue(job, inner, at,
              layer.input.at(at.image, layer.rows.origin(at.row), layer.columns.origin(at.column)), count);
    } else {
      float* window = job.scratch + edge.size * job.offsets.size();
      copy_window(layer, at, window);
      enqueue(job, edge, at, window, 1);
    }
    left -= count;
    at.advance(count, layer.rows.output, width);
  }
  flush(job, inner);
  flush(job, edge);
}

}  // namespace
}  // namespace BOXKILN_ISA

BOXKILN_KERNEL(ConvolveJob)

}  // namespace boxkiln::cpu
