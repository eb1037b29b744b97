// Non-maximum suppression. One block takes one picture or class.
#pragma once

#include "ranking.cuh"

using Box = Pack<float, 4>;

DEVICE float area_of(const Box& box, float margin) {
  return __fmul_rn(box[2] - box[0] + margin, box[3] - box[1] + margin);
}

DEVICE float shared_extent(const Box& a, const Box& b, int axis) {
  return fminf(a[axis + 2], b[axis + 2]) - fmaxf(a[axis], b[axis]);
}

DEVICE float intersection_over_union(const Box& a, const Box& b, float margin) {
  const float width = shared_extent(a, b, 0);
  const float height = shared_extent(a, b, 1);
  if (!(width > 0 && height > 0)) return 0;
  const float shared = __fmul_rn(width, height);
  return shared / (area_of(a, margin) + area_of(b, margin) - shared);
}

// 0 unless the score passes.
DEVICE unsigned merit_above(float score, float least_score) {
  return score > least_score ? merit_of(score) : 0;
}

struct Candidate {
  Box box;
  float group;  // Only boxes of one group suppress each other.
};

// Greedy suppression of ranked batches, in which each thread has one candidate. Warps take turns to settle
// their own 32, whose winners all later warps then test at once.
template <int Threads>
class Suppression {
 public:
  int winners = 0;
  // The winner, counted from the first batch, that this thread's candidate is or goes to. -1 if undecided.
  int owner;
  bool wins;

  DEVICE Suppression(float most_overlap, float area_margin)
      : most_overlap_(most_overlap), margin_(area_margin) {}

  DEVICE void begin(const Candidate& own, int count) {
    own_ = own;
    count_ = count;
    owner = -1;
    wins = false;
    // No union is smaller than the box itself, but for rounding.
    least_shared_ = most_overlap_ > 0 ? 0.99F * most_overlap_ * area_of(own.box, margin_) : -infinity();
  }

  // Earlier batches' winners are decoded again, which spares a list of them.
  template <class WinnerAt>
  DEVICE void meet_earlier_winners(WinnerAt winner_at) {
    for (int first = 0; first < winners; first += Threads) {
      const int count = min(winners - first, Threads);
      __syncthreads();
      if (threadIdx.x < count) show(threadIdx.x, winner_at(first + threadIdx.x));
      __syncthreads();
      for (int slot = 0; slot < count && is_open(); slot += 32)
        meet(slot, min(count - slot, 32), first + slot);
    }
    __syncthreads();
  }

  // It may find a few more winners than the limit.
  DEVICE void settle(int limit) {
    __shared__ int winners_of_warp[Threads / 32];
    const int lane = threadIdx.x % 32;
    const int start = threadIdx.x - lane;
    show(threadIdx.x, own_);
    const unsigned open = __ballot_sync(kWholeWarp, is_open());
    __syncwarp();
    const unsigned rivals = is_open() ? overlapping<false>(start, open & lanes_below(lane)) : 0;
    for (int turn = 0; turn < count_ && winners < limit; turn += 32) {
      if (turn == start) {
        const unsigned won = winners_in_warp(rivals);
        wins = won >> lane & 1;
        if (is_open()) owner = winners + __popc(won & lanes_below(wins ? lane : __ffs(rivals & won) - 1));
        __syncwarp();
        if (wins) show(start + owner - winners, own_);
        if (lane == 0) winners_of_warp[turn / 32] = __popc(won);
      }
      __syncthreads();
      const int found = winners_of_warp[turn / 32];
      if (found > 0 && is_open()) meet(turn, found, winners);
      winners += found;
    }
  }

 private:
  struct alignas(16) Shared {
    Box boxes[Threads];
    float groups[Threads];
  };
  static DEVICE Shared& shared() {
    __shared__ Shared memory;
    return memory;
  }
  static DEVICE void show(int slot, const Candidate& candidate) {
    store<float>(shared().boxes, 4 * slot, candidate.box);
    shared().groups[slot] = candidate.group;
  }
  static DEVICE Box shown(int slot) { return load<float, 4>(shared().boxes, 4 * slot); }
  static DEVICE unsigned lanes_below(int lane) { return (uint64{1} << lane) - 1; }

  DEVICE bool is_open() const { return threadIdx.x < count_ && owner < 0; }

  // Which of those 32 slots would suppress this thread's candidate. A test without branches or division
  // clears most of them first.
  template <bool FirstOnly>
  DEVICE unsigned overlapping(int first, unsigned slots) const {
    unsigned close = 0;
    for (int eight = 0; eight < 32 && slots >> eight != 0; eight += 8) {
      unsigned bits = 0;
      UNROLL for (int j = 0; j < 8; ++j) {
        const Box other = shown(first + eight + j);
        const float area = fmaxf(shared_extent(own_.box, other, 0), 0) * shared_extent(own_.box, other, 1);
        bits |= (!(area < least_shared_) & (shared().groups[first + eight + j] == own_.group)) << j;
      }
      close |= bits << eight;
    }
    unsigned found = 0;
    for (close &= slots; close != 0 && !(FirstOnly && found != 0); close &= close - 1) {
      const int j = __ffs(close) - 1;
      if (intersection_over_union(shown(first + j), own_.box, margin_) > most_overlap_) found |= 1U << j;
    }
    return found;
  }

  DEVICE void meet(int first_slot, int count, int first_winner) {
    const unsigned found = overlapping<true>(first_slot, lanes_below(count));
    if (found != 0) owner = first_winner + __ffs(found) - 1;
  }

  // A candidate wins once none of its better rivals is undecided, and goes as soon as one of them wins.
  DEVICE unsigned winners_in_warp(unsigned rivals) const {
    unsigned won = 0;
    bool undecided = is_open();
    for (unsigned open = __ballot_sync(kWholeWarp, undecided); open != 0;
         open = __ballot_sync(kWholeWarp, undecided)) {
      const bool free = (rivals & open) == 0;
      won |= __ballot_sync(kWholeWarp, undecided && free);
      undecided = undecided && !free && (rivals & won) == 0;
    }
    return won;
  }

  float most_overlap_, margin_, least_shared_;
  Candidate own_;
  int count_;
};

// A row of SelectBoxes' output.
struct Detection {
  Box box;
  float score;
  float kind;
};

// What is kept about each winner of a picture from batch to batch.
template <bool Weighted>
struct Winner {
  int position;
};
template <>
struct Winner<true> {
  int position;
  Box weighted_sum;
  float total_score;
};

// Adds a batch's candidates to their owners' sums, in rank order so that the bits never vary.
template <int Threads>
DEVICE void add_to_owners(Winner<true>* winners, const Suppression<Threads>& suppression, int count,
                          const Detection& own) {
  __shared__ int owners[32];
  __shared__ Detection members[32];
  for (int turn = 0; turn < count; turn += 32) {
    __syncthreads();
    if (inside(threadIdx.x - turn, 32)) {
      owners[threadIdx.x - turn] = suppression.owner;
      members[threadIdx.x - turn] = own;
    }
    __syncthreads();
    for (int k = threadIdx.x; k < suppression.winners; k += Threads) {
      Winner<true> sums = winners[k];
      for (int member = 0; member < 32; ++member) {
        if (owners[member] != k) continue;
        const Detection& it = members[member];
        UNROLL for (int j = 0; j < 4; ++j) sums.weighted_sum[j] += it.score * it.box[j];
        sums.total_score += it.score;
      }
      winners[k] = sums;
    }
  }
}

// The rows go to host memory, so neighbouring threads write neighbouring numbers. `place` may be -1.
template <int Threads, class WriteField>
DEVICE void write_detections(int first, int count, int place, const Detection& own, WriteField write_field) {
  constexpr int kRows = smaller(Threads, 256);
  __shared__ Detection rows[kRows];
  for (int done = first; done < first + count; done += kRows) {
    __syncthreads();
    if (inside(place - done, kRows)) rows[place - done] = own;
    __syncthreads();
    for (int item = threadIdx.x; item < 6 * min(first + count - done, kRows); item += Threads)
      write_field(blockIdx.x, done + item / 6, item % 6, splat<1>(reinterpret_cast<float*>(rows)[item]));
  }
}

// `memory` has a Winner for each box. Only the boxes that pass are ever decoded.
template <class Ranking, bool Suppress, bool Weighted, class Boxes, class Scores, class Classes,
          class Settings, class WriteField, class WriteCount>
DEVICE void select_boxes(char* memory, Boxes boxes, Scores scores, Classes classes, Settings settings,
                         WriteField write_field, WriteCount write_count) {
  constexpr int kThreads = Ranking::kThreads;
  const int image = blockIdx.x;
  const int thread = threadIdx.x;
  auto* winners = reinterpret_cast<Winner<Weighted>*>(memory) + int64{Ranking::kLength} * image;
  const float least_score = settings(0)[0];
  const bool agnostic = settings(2)[0] != 0;
  const auto merit_at = [&](int at) { return merit_above(scores(image, at)[0], least_score); };
  const auto detection_at = [&](int at) {
    return Detection{boxes(image, at, 0), scores(image, at)[0], classes(image, at)[0]};
  };
  const auto as_candidate = [&](const Detection& it) { return Candidate{it.box, agnostic ? 0 : it.kind}; };

  Suppression<kThreads> suppression(settings(1)[0], 0);
  Ranking ranking(merit_at, 1);
  int found = 0;
  while (ranking.has_more()) {
    const int count = ranking.next(merit_at, kThreads);
    const Detection own = thread < count ? detection_at(ranking.position()) : Detection{};
    if constexpr (Suppress) {
      suppression.begin(as_candidate(own), count);
      if constexpr (Ranking::kLength > kThreads)
        suppression.meet_earlier_winners(
            [&](int k) { return as_candidate(detection_at(winners[k].position)); });
      suppression.settle(Ranking::kLength);
      if (suppression.wins) winners[suppression.owner] = {ranking.position()};
    }
    const int added = Suppress ? suppression.winners - found : count;
    if constexpr (Weighted) {
      add_to_owners(winners, suppression, count, own);
    } else {
      const int place = !Suppress ? found + thread : suppression.wins ? suppression.owner : -1;
      write_detections<kThreads>(found, added, place, own, write_field);
    }
    found += added;
  }
  if constexpr (Weighted) {
    __syncthreads();
    for (int first = 0; first < found; first += kThreads) {
      const Winner<true> winner = winners[min(first + thread, found - 1)];
      Detection mean = detection_at(winner.position);
      UNROLL for (int j = 0; j < 4; ++j) mean.box[j] = winner.weighted_sum[j] / winner.total_score;
      write_detections<kThreads>(first, min(found - first, kThreads), first + thread, mean, write_field);
    }
  }
  if (thread == 0) write_count(image, splat<1>(found));
}

// `recall` reads what `write` wrote.
template <class Ranking, int Classes, int Limit, bool Centred, class Boxes, class Scores, class Write,
          class Recall>
DEVICE void bounded_nms(float least_score, float most_overlap, float area_margin, Boxes boxes, Scores scores,
                        Write write, Recall recall) {
  constexpr int kThreads = Ranking::kThreads;
  const int image = blockIdx.x / Classes;
  const int kind = blockIdx.x % Classes;
  const auto merit_at = [&](int at) { return merit_above(scores(image, kind, at)[0], least_score); };
  const auto candidate_at = [&](int at) {
    const Box b = boxes(image, at, 0);
    return Candidate{Centred
                         ? Box{{b[0] - b[2] / 2, b[1] - b[3] / 2, b[0] + b[2] / 2, b[1] + b[3] / 2}}
                         : Box{{fminf(b[0], b[2]), fminf(b[1], b[3]), fmaxf(b[0], b[2]), fmaxf(b[1], b[3])}}};
  };

  Suppression<kThreads> suppression(most_overlap, area_margin);
  Ranking ranking(merit_at, 1);
  while (ranking.has_more() && suppression.winners < Limit) {
    const int count = ranking.next(merit_at, Limit <= 128 ? smaller(kThreads, 512) : kThreads);
    suppression.begin(threadIdx.x < count ? candidate_at(ranking.position()) : Candidate{}, count);
    if constexpr (Ranking::kLength > kThreads)
      suppression.meet_earlier_winners([&](int k) { return candidate_at(recall(image, kind, k)[0]); });
    suppression.settle(Limit);
    if (suppression.wins && suppression.owner < Limit)
      write(image, kind, suppression.owner, splat<1>(ranking.position()));
  }
  for (int k = suppression.winners + threadIdx.x; k < Limit; k += kThreads)
    write(image, kind, k, splat<1>(-1));
}
