// softmax(logit(Q K^T)) V in one pass over the keys, so that the scores never reach memory. A warp takes 16
// queries. A sum may take its terms in any order, which lets every thread load whole packs straight into the
// tensor cores' layout: it owns channels 8 * quarter to 8 * quarter + 7 of each 32, in two rows.
#pragma once

#include "fragments.cuh"

constexpr int kAttentionWarps = 4;

// `Sizes` gives kQueries, kKeys, kDepth, kValues, kHalf, kZeroesBlankRows, and kKeyWarps: how many warps
// share their queries.
template <class Sizes, class Query, class Key, class Value, class Logit>
struct AttentionWarp {
  static constexpr int kDepthChunks = ceil_div(Sizes::kDepth, 32);
  static constexpr int kValueChunks = ceil_div(Sizes::kValues, 32);
  static constexpr int kQueryWarps = kAttentionWarps / Sizes::kKeyWarps;
  static constexpr int kTiles = ceil_div(Sizes::kQueries, 16 * kQueryWarps);

  Query query;
  Key key;
  Value value;
  Logit logit;

  const int warp = threadIdx.x / 32;
  const int group = threadIdx.x % 32 / 4;
  const int quarter = threadIdx.x % 4;
  const int batch = blockIdx.x / kTiles;
  const int first_row = (blockIdx.x % kTiles * kQueryWarps + warp / Sizes::kKeyWarps) * 16 + group;

  struct State {
    float peaks[2];
    float totals[2];  // Of this thread's keys.
    float sums[kValueChunks][4][4];
  } state = {{-infinity(), -infinity()}};

  DEVICE int row(int half) const { return min(first_row + 8 * half, Sizes::kQueries - 1); }
  DEVICE static float& sum_of(State& of, int half, int chunk, int channel) {
    return of.sums[chunk][channel % 4][2 * half + channel / 4];
  }

  // Zeros beyond the last channel.
  template <int Channels, int Width, class Read>
  DEVICE Pack<float, Width> read_pack(const Read& read, int line, int channel) const {
    Pack<float, Width> pack =
        read(batch, line, Channels % 32 == 0 ? channel : min(channel, Channels - Width));
    UNROLL for (int j = 0; j < Width; ++j) pack[j] = Channels % 32 == 0 || channel < Channels ? pack[j] : 0;
    return pack;
  }

  DEVICE float masked_logit(int half, int column, float score) const {
    const float result = logit(batch, row(half), min(column, Sizes::kKeys - 1), score);
    return column < Sizes::kKeys ? result : -infinity();
  }

  DEVICE static float exponential(float x) { return Sizes::kHalf ? __expf(x) : expf(x); }

  // Rescales a row's sums to a new peak, and gives what to subtract from its logits.
  DEVICE float raise_peak(int half, float candidate) {
    const float peak = fmaxf(state.peaks[half], candidate);
    const float base = peak == -infinity() ? 0 : peak;
    const float factor = exponential(state.peaks[half] - base);
    state.peaks[half] = peak;
    state.totals[half] *= factor;
    UNROLL for (int i = 0; i < 8 * kValueChunks; ++i) sum_of(state, half, i / 8, i % 8) *= factor;
    return base;
  }

  template <class Merge>
  DEVICE static float over_quarters(float x, Merge merge) {
    x = merge(x, __shfl_xor_sync(~0U, x, 1));
    return merge(x, __shfl_xor_sync(~0U, x, 2));
  }
  DEVICE static float sum_quarters(float x) {
    return over_quarters(x, [](float a, float b) { return a + b; });
  }

  DEVICE void attend_in_half() {
    unsigned queries[kDepthChunks][2][4];
    UNROLL for (int i = 0; i < 2 * kDepthChunks; ++i) {
      const auto pack = read_pack<Sizes::kDepth, 8>(query, row(i % 2), i / 2 * 32 + 8 * quarter);
      UNROLL for (int j = 0; j < 4; ++j) queries[i / 2][j / 2][j % 2 * 2 + i % 2] =
          to_halves(pack[2 * j], pack[2 * j + 1]);
    }
    NO_UNROLL for (int first = warp % Sizes::kKeyWarps * 32; first < Sizes::kKeys;
                   first += Sizes::kKeyWarps * 32) {
      float scores[4][4] = {};
      UNROLL for (int i = 0; i < 4 * kDepthChunks; ++i) {
        const auto pack = read_pack<Sizes::kDepth, 8>(key, min(first + i % 4 * 8 + group, Sizes::kKeys - 1),
                                                      i / 4 * 32 + 8 * quarter);
        UNROLL for (int j = 0; j < 8; j += 4) {
          multiply_add(scores[i % 4], queries[i / 4][j / 4], to_halves(pack[j], pack[j + 1]),
                       to_halves(pack[j + 2], pack[j + 3]));
        }
      }
      const auto column = [&](int i) { return first + i / 2 * 8 + 2 * quarter + i % 2; };
      UNROLL for (int half = 0; half < 2; ++half) {
        const auto score = [&](int i) -> float& { return scores[i / 2][2 * half + i % 2]; };
        float peak = -infinity();
        UNROLL for (int i = 0; i < 8; ++i) peak =
            fmaxf(peak, score(i) = masked_logit(half, column(i), score(i)));
        const float base =
            raise_peak(half, over_quarters(peak, [](float a, float b) { return fmaxf(a, b); }));
        UNROLL for (int i = 0; i < 8; ++i) state.totals[half] += score(i) = exponential(score(i) - base);
      }
      UNROLL for (int step = 0; step < 2; ++step) {
        unsigned shares[4];
        UNROLL for (int j = 0; j < 4; ++j) shares[j] =
            to_halves(scores[2 * step + j / 2][j % 2 * 2], scores[2 * step + j / 2][j % 2 * 2 + 1]);
        UNROLL for (int chunk = 0; chunk < kValueChunks; ++chunk) {
          Pack<float, 4> packs[4];
          UNROLL for (int i = 0; i < 4; ++i) packs[i] = read_pack<Sizes::kValues, 4>(
              value, min(column(4 * step + i), Sizes::kKeys - 1), 32 * chunk + 4 * group);
          UNROLL for (int j = 0; j < 4; ++j) {
            multiply_add(state.sums[chunk][j], shares, to_halves(packs[0][j], packs[1][j]),
                         to_halves(packs[2][j], packs[3][j]));
          }
        }
      }
    }
  }

  DEVICE void attend_in_float() {
    Pack<float, 8> queries[kDepthChunks][2];
    UNROLL for (int i = 0; i < 2 * kDepthChunks; ++i) queries[i / 2][i % 2] =
        read_pack<Sizes::kDepth, 8>(query, row(i % 2), i / 2 * 32 + 8 * quarter);
    NO_UNROLL for (int first = warp % Sizes::kKeyWarps * 4; first < Sizes::kKeys;
                   first += Sizes::kKeyWarps * 4) {
      float scores[2][4] = {};
      UNROLL for (int i = 0; i < 4 * kDepthChunks; ++i) {
        const auto pack =
            read_pack<Sizes::kDepth, 8>(key, min(first + i % 4, Sizes::kKeys - 1), i / 4 * 32 + 8 * quarter);
        UNROLL for (int j = 0; j < 16; ++j) scores[j / 8][i % 4] +=
            queries[i / 4][j / 8][j % 8] * pack[j % 8];
      }
      UNROLL for (int half = 0; half < 2; ++half) {
        float peak = -infinity();
        UNROLL for (int i = 0; i < 4; ++i) peak =
            fmaxf(peak, scores[half][i] = masked_logit(half, first + i, sum_quarters(scores[half][i])));
        const float base = raise_peak(half, peak);
        UNROLL for (int i = 0; i < 4; ++i) {
          scores[half][i] = exponential(scores[half][i] - base);
          state.totals[half] += i == quarter ? scores[half][i] : 0;
        }
      }
      UNROLL for (int i = 0; i < 8 * kValueChunks; ++i) {
        const int chunk = i / 8;
        const int channel = i % 2 * 4;
        const auto pack = read_pack<Sizes::kValues, 4>(value, min(first + i / 2 % 4, Sizes::kKeys - 1),
                                                       32 * chunk + 8 * quarter + channel);
        UNROLL for (int j = 0; j < 8; ++j) sum_of(state, j / 4, chunk, channel + j % 4) +=
            scores[j / 4][i / 2 % 4] * pack[j % 4];
      }
    }
  }

  // Leaves the whole in the first of the warps that shared the keys.
  DEVICE void merge_warps() {
    constexpr int kWords = sizeof(State) / sizeof(float);
    __shared__ float handed[kAttentionWarps][kWords][32];
    const int lane = threadIdx.x % 32;
    UNROLL for (int i = 0; i < kWords; ++i) handed[warp][i][lane] = reinterpret_cast<float*>(&state)[i];
    __syncthreads();
    if (warp % Sizes::kKeyWarps != 0) return;
    UNROLL for (int other = 1; other < Sizes::kKeyWarps; ++other) {
      State part;
      UNROLL for (int i = 0; i < kWords; ++i) reinterpret_cast<float*>(&part)[i] =
          handed[warp + other][i][lane];
      UNROLL for (int half = 0; half < 2; ++half) {
        const float factor = exponential(part.peaks[half] - raise_peak(half, part.peaks[half]));
        state.totals[half] += factor * part.totals[half];
        UNROLL for (int i = 0; i < 8 * kValueChunks; ++i) sum_of(state, half, i / 8, i % 8) +=
            factor * sum_of(part, half, i / 8, i % 8);
      }
    }
  }

  template <class Write>
  DEVICE void run(Write write) {
    if constexpr (Sizes::kHalf) {
      attend_in_half();
    } else {
      attend_in_float();
    }
    if constexpr (Sizes::kKeyWarps > 1) merge_warps();
    if (warp % Sizes::kKeyWarps != 0) return;
    UNROLL for (int half = 0; half < 2; ++half) {
      const float total = sum_quarters(state.totals[half]);
      const bool is_blank = Sizes::kZeroesBlankRows && !(total > 0);
      UNROLL for (int chunk = 0; chunk < kValueChunks; ++chunk) {
        Pack<float, 8> pack;
        UNROLL for (int j = 0; j < 8; ++j) pack[j] =
            is_blank ? 0 : sum_of(state, half, chunk, j) * (1 / total);
        const int channel = 32 * chunk + 8 * quarter;
        if (first_row + 8 * half < Sizes::kQueries && channel < Sizes::kValues)
          write(batch, row(half), channel, pack);
      }
    }
  }
};

template <class Sizes, class Query, class Key, class Value, class Logit, class Write>
DEVICE void attention(Query query, Key key, Value value, Logit logit, Write write) {
  AttentionWarp<Sizes, Query, Key, Value, Logit>{query, key, value, logit}.run(write);
}
