// Kernels that look at whole rows: reductions, softmax and layer normalisation.
#pragma once

#include "functions.cuh"

constexpr int kRowThreads = 256;

// The threads that share one row. `Interleaved` gives neighbouring threads neighbouring rows instead.
template <int Rows, int Length, int Members, bool Interleaved>
struct Team {
  static constexpr int kLength = Length;
  static constexpr int kMembers = Members;
  static constexpr int kTeams = kRowThreads / Members;
  static constexpr int kSpacing = Interleaved ? kTeams : 1;

  const int member = Interleaved ? threadIdx.x / kTeams : threadIdx.x % Members;
  const int own_row = blockIdx.x * kTeams + (Interleaved ? threadIdx.x % kTeams : threadIdx.x / Members);
  // Spare teams repeat the last row, so that every thread reaches the barriers.
  const int row = min(own_row, Rows - 1);

  DEVICE bool writes() const { return own_row < Rows; }

  template <class Action>
  DEVICE void for_each(Action action) const {
    _Pragma("unroll 4") for (int k = member; k < Length; k += Members) action(k);
  }

  // For members in one warp.
  template <class T, class Merge>
  DEVICE static T merge_lanes(T value, Merge merge) {
    static_assert(sizeof(T) % 4 == 0);
    UNROLL for (int half = Members / 2; half > 0; half /= 2) {
      unsigned words[sizeof(T) / 4];
      memcpy(words, &value, sizeof(T));
      UNROLL for (unsigned& word : words) word = __shfl_xor_sync(~0U, word, half);
      T other;
      memcpy(&other, words, sizeof(T));
      value = merge(value, other);
    }
    return value;
  }

  // Merges term(k) over the row, in a fixed order, and gives every member the result.
  template <class Term, class Merge>
  DEVICE auto fold(Term term, Merge merge) const {
    static_assert(Members <= Length);
    auto value = term(member);
    _Pragma("unroll 4") for (int k = member + Members; k < Length; k += Members) value =
        merge(value, term(k));
    if constexpr (!Interleaved && Members <= 32) {
      value = merge_lanes(value, merge);
    } else if constexpr (Members > 1) {
      __shared__ decltype(value) partial[kRowThreads];
      partial[threadIdx.x] = value;
      __syncthreads();
      UNROLL for (int half = Members / 2; half > 0; half /= 2) {
        if (member < half)
          partial[threadIdx.x] = value = merge(value, partial[threadIdx.x + half * kSpacing]);
        __syncthreads();
      }
      value = partial[threadIdx.x - member * kSpacing];
      __syncthreads();
    }
    return value;
  }

  template <class Term>
  DEVICE float sum(Term term) const {
    return fold(term, [](float a, float b) { return a + b; });
  }
};

template <class Team, class Total, int Lanes, class Read, class Before, class Merge, class After, class Write>
DEVICE void reduce(Read read, Before before, Merge merge, After after, Write write) {
  const Team team;
  using Values = Pack<Total, Lanes>;
  Values total = team.fold(
      [&](int k) {
        const auto elements = read(team.row, k);
        Values values;
        UNROLL for (int j = 0; j < Lanes; ++j) values[j] = before(static_cast<Total>(elements[j]));
        return values;
      },
      [&](Values a, const Values& b) {
        UNROLL for (int j = 0; j < Lanes; ++j) a[j] = merge(a[j], b[j]);
        return a;
      });
  UNROLL for (int j = 0; j < Lanes; ++j) total[j] = after(total[j]);
  if (team.writes() && team.member == 0) write(team.row, 0, total);
}

template <class T>
struct Positioned {
  T value;
  int position;
  T maximum;  // Unlike the value, it is NaN if any element is.
};

template <class Team, class T, bool Largest, bool LastOnTie, class Read, class Write, class WriteMaximum>
DEVICE void arg_reduce(Read read, Write write, WriteMaximum write_maximum) {
  const Team team;
  const auto best = team.fold(
      [&](int k) {
        const T value = read(team.row, k)[0];
        return Positioned<T>{value, k, value};
      },
      [](Positioned<T> a, Positioned<T> b) {
        const bool keeps_a = outranks<Largest>(a.value, b.value) | (!outranks<Largest>(b.value, a.value) &
                                                                    ((a.position > b.position) == LastOnTie));
        return Positioned<T>{keeps_a ? a.value : b.value, keeps_a ? a.position : b.position,
                             Functions{}.max(a.maximum, b.maximum)};
      });
  if (!team.writes() || team.member != 0) return;
  write(team.row, 0, splat<1, int64>(best.position));
  write_maximum(team.row, 0, splat<1>(best.maximum));
}

template <class Team, bool Log, class Read, class Write>
DEVICE void softmax(Read read, Write write) {
  const Team team;
  const auto input = [&](int k) { return read(team.row, k)[0]; };
  const float peak = team.fold(input, [](float a, float b) { return fmaxf(a, b); });
  const float total = team.sum([&](int k) { return expf(input(k) - peak); });
  if (!team.writes()) return;
  team.for_each([&](int k) {
    write(team.row, k, splat<1>(Log ? input(k) - peak - logf(total) : expf(input(k) - peak) / total));
  });
}

// One thread holds a whole row, so the input is read once and in packs.
template <class Team, bool Log, int Width, class Read, class Write>
DEVICE void short_softmax(Read read, Write write) {
  constexpr int kPacks = Team::kLength / Width;
  const Team team;
  if (!team.writes()) return;
  Pack<float, Width> packs[kPacks];
  UNROLL for (int pack = 0; pack < kPacks; ++pack) {
    const auto loaded = read(team.row, pack * Width);
    UNROLL for (int j = 0; j < Width; ++j) packs[pack][j] = loaded[j];
  }
  const auto each = [&](auto action) {
    UNROLL for (int k = 0; k < Team::kLength; ++k) action(packs[k / Width][k % Width]);
  };
  float peak = packs[0][0];
  each([&](float x) { peak = fmaxf(peak, x); });
  float total = 0;
  each([&](float x) { total += expf(x - peak); });
  each([&](float& x) { x = Log ? x - peak - logf(total) : expf(x - peak) / total; });
  UNROLL for (int pack = 0; pack < kPacks; ++pack) write(team.row, pack * Width, packs[pack]);
}

// A warp holds a whole row, so the input is read once and in packs.
template <class Team, int Width, class Read, class Scale, class Bias, class Write>
DEVICE void short_layer_norm(float epsilon, Read read, Scale scale, Bias bias, Write write) {
  constexpr int kStride = Team::kMembers * Width;
  constexpr int kPacks = ceil_div(Team::kLength, kStride);
  const Team team;
  const auto start = [&](int pack) { return team.member * Width + pack * kStride; };
  Pack<float, Width> packs[kPacks], scales[kPacks], biases[kPacks];
  UNROLL for (int pack = 0; pack < kPacks; ++pack) {
    const int k = min(start(pack), Team::kLength - Width);
    const auto input = read(team.row, k);
    const auto factors = scale(team.row, k);
    const auto addends = bias(team.row, k);
    UNROLL for (int j = 0; j < Width; ++j) {
      packs[pack][j] = input[j];
      scales[pack][j] = factors[j];
      biases[pack][j] = addends[j];
    }
  }
  const auto mean_of = [&](auto term) {
    float total = 0;
    UNROLL for (int i = 0; i < kPacks * Width; ++i) total +=
        start(i / Width) < Team::kLength ? term(packs[i / Width][i % Width]) : 0;
    return Team::merge_lanes(total, [](float a, float b) { return a + b; }) / Team::kLength;
  };
  const float mean = mean_of([](float x) { return x; });
  const float factor = 1 / sqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + epsilon);
  UNROLL for (int pack = 0; pack < kPacks; ++pack) {
    UNROLL for (int j = 0; j < Width; ++j) packs[pack][j] =
        (packs[pack][j] - mean) * factor * scales[pack][j] + biases[pack][j];
    if (team.writes() && start(pack) < Team::kLength) write(team.row, start(pack), packs[pack]);
  }
}

template <class Team, class Read, class Scale, class Bias, class Write>
DEVICE void layer_norm(float epsilon, Read read, Scale scale, Bias bias, Write write) {
  const Team team;
  const auto input = [&](int k) { return read(team.row, k)[0]; };
  const float mean = team.sum(input) / Team::kLength;
  const float variance =
      team.sum([&](int k) { return (input(k) - mean) * (input(k) - mean); }) / Team::kLength;
  const float factor = 1 / sqrtf(variance + epsilon);
  if (!team.writes()) return;
  team.for_each([&](int k) {
    write(team.row, k, splat<1>((input(k) - mean) * factor * scale(team.row, k)[0] + bias(team.row, k)[0]));
  });
}
