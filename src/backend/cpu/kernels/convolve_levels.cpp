#include "backend/cpu/kernels/bytes.h"

namespace boxkiln::cpu {
namespace BOXKILN_ISA {
namespace {

using Job = ConvolveLevelsJob;
constexpr int kTileVectors = Job::tile_vectors(kIsa);

template <bool kUsesVnni>
using Term = std::conditional_t<kUsesVnni, Byte, std::uint16_t>;

/// The same adjacent terms of neighbouring windows.
struct Runs {
  const Byte* source;
  Index source_step;
  std::byte* target;
  Index target_step;
  Index count;
  Index length;
  Byte sign;
};

template <bool kUsesVnni>
void copy_runs(Runs runs) {
  with_piece<sizeof(Vec) / sizeof(Term<kUsesVnni>)>(runs.length, [runs]<int kPiece>() mutable {
    for (; runs.count > 0; --runs.count, runs.source += runs.source_step, runs.target += runs.target_step) {
      for_pieces<kPiece>(runs.length, [&](Index at) {
        const Bytes<kPiece> levels = load_bytes<kPiece>(runs.source + at) ^ runs.sign;
        if constexpr (kUsesVnni) {
          store_bytes(runs.target + at, levels);
        } else {
          store_bytes(runs.target + 2 * at, interleaved<kPiece>(levels, Bytes<kPiece>{}));
        }
      });
    }
  });
}

template <bool kUsesVnni>
void fill_with_zero(const Job& job, std::byte* windows, Index count) {
  constexpr std::uint32_t kEachTerm = kUsesVnni ? 0x01010101 : 0x00010001;
  const Ints word =
      static_cast<std::int32_t>(kEachTerm * unsigned_level(job.zero, job.input.element)) + Ints{};
  for_vectors(count * job.words, [&](Index at, Index lanes) {
    store(reinterpret_cast<float*>(windows) + at, reinterpret_cast<Vec>(word), lanes);
  });
}

/// Neighbours whose windows have the same padding are copied together.
template <bool kUsesVnni>
void copy_windows(const Job& job, Interval pixels, Index first_channel) {
  const Index window_bytes = job.words * sizeof(std::int32_t);
  const Interval interior = job.columns.interior();
  const bool joins_columns = job.columns.dilation == 1 && job.input.column_stride == job.channels;
  Position at = Position::of(pixels.begin, job.rows.output, job.columns.output);
  for (Index done = 0; done < pixels.size();) {
    const bool is_interior = at.column >= interior.begin && at.column < interior.end;
    const Index count = is_interior ? std::min(pixels.size() - done, interior.end - at.column) : 1;
    const Interval rows = job.rows.taps(at.row);
    const Interval columns = job.columns.taps(at.column);
    std::byte* windows = job.scratch + done * window_bytes;
    if (rows.size() < job.rows.kernel || columns.size() < job.columns.kernel)
      fill_with_zero<kUsesVnni>(job, windows, count);
    const Index joined = joins_columns ? columns.size() : 1;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; column += joined) {
        const Byte* source = job.input.at(at.image, job.rows.origin(at.row) + row * job.rows.dilation,
                                          job.columns.origin(at.column) + column * job.columns.dilation);
        const Index term = (row * job.columns.kernel + column) * job.channels;
        copy_runs<kUsesVnni>({source + first_channel, job.columns.stride * job.input.column_stride,
                              windows + term * sizeof(Term<kUsesVnni>), window_bytes, count,
                              joined * job.channels, sign_bit(job.input.element)});
      }
    }
    done += count;
    at.advance(count, job.rows.output, job.columns.output);
  }
}

BOXKILN_INLINE Ints load_words(const std::int32_t* from) {
  return load<Ints>(reinterpret_cast<const float*>(from));
}

/// A short last tile also multiplies whatever lies after its windows, and nothing reads those sums.
template <bool kUsesVnni, int kVectors>
[[gnu::noinline]] void multiply(const std::byte* windows, Index pixels, Index words,
                                const std::int32_t* panel, float* results) {
  for (Index first = 0; first < pixels; first += Job::kTilePixels) {
    Ints sums[Job::kTilePixels * kVectors];
    BOXKILN_UNROLL
    for (int index = 0; index < Job::kTilePixels * kVectors; ++index)
      sums[index] = load_words(panel + index % kVectors * kLanes);
    const std::int32_t* weights = panel;
    const std::byte* next = windows + first * words * sizeof(std::int32_t);
    const std::byte* const end = next + words * sizeof(std::int32_t);
    do {
      weights += kVectors * kLanes;
      Ints factors[kVectors];
      BOXKILN_UNROLL
      for (int vector = 0; vector < kVectors; ++vector)
        factors[vector] = load_words(weights + vector * kLanes);
      BOXKILN_UNROLL
      for (int pixel = 0; pixel < Job::kTilePixels; ++pixel) {
        std::int32_t word = 0;
        std::memcpy(&word, next + pixel * words * sizeof word, sizeof word);
        const Ints data = word + Ints{};
        BOXKILN_UNROLL
        for (int vector = 0; vector < kVectors; ++vector)
          add_products<kUsesVnni>(sums[pixel * kVectors + vector], data, factors[vector]);
      }
      next += sizeof(std::int32_t);
    } while (next != end);
    BOXKILN_UNROLL
    for (int index = 0; index < Job::kTilePixels * kVectors; ++index) {
      store(results + (first + index / kVectors) * LevelPanel::kMostFilters + index % kVectors * kLanes,
            to_floats(sums[index]));
    }
  }
}

template <bool kUsesVnni, int kVectors = kTileVectors>
constexpr auto multiplier(Index vectors) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return multiplier<kUsesVnni, kVectors - 1>(vectors);
  }
  return &multiply<kUsesVnni, kVectors>;
}

template <bool kUsesVnni>
void convolve(const Job& job) {
  alignas(Vec) float sums[Job::kMostBlockPixels * LevelPanel::kMostFilters];
  const Index blocks = ceil_div(job.pixels.size(), job.block_pixels);
  const Index block = round_up(ceil_div(job.pixels.size(), blocks), Job::kTilePixels);
  for (Index first = job.pixels.begin; first < job.pixels.end; first += block) {
    const Interval pixels{first, std::min(first + block, job.pixels.end)};
    Index copied_channel = -1;
    for (const LevelPanel& panel : job.panels) {
      if (std::exchange(copied_channel, panel.first_channel) != panel.first_channel)
        copy_windows<kUsesVnni>(job, pixels, panel.first_channel);
      const Index vectors = ceil_div(panel.filters.size(), kLanes);
      for (Index vector = 0; vector < vectors; vector += kTileVectors) {
        multiplier<kUsesVnni>(vectors - vector)(
            job.scratch, pixels.size(), job.words,
            job.weights + panel.offset + vector * kLanes * (1 + job.words), sums + vector * kLanes);
      }
      FinishJob{job.finish, sums, LevelPanel::kMostFilters, pixels, panel.filters}.run<kIsa>();
    }
  }
}

void run(const Job& job) {
  if (job.pixels.size() <= 0) return;
  if (job.uses_vnni) return convolve<kMayHaveVnni>(job);
  convolve<false>(job);
}

}  // namespace
}  // namespace BOXKILN_ISA

BOXKILN_KERNEL(ConvolveLevelsJob)

}  // namespace boxkiln::cpu
