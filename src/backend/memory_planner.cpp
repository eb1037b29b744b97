#include "backend/memory_planner.h"

#include <algorithm>
#include <numeric>

#include "base/shape.h"

namespace boxkiln {
namespace {

class StepOrder {
 public:
  explicit StepOrder(const std::vector<std::vector<int>>& waits_for)
      : words_(ceil_div(static_cast<std::int64_t>(waits_for.size()), kWordBits)),
        ancestors_(waits_for.size() * words_) {
    for (std::size_t step = 0; step < waits_for.size(); ++step) {
      for (const int parent : waits_for[step]) {
        for (std::size_t word = 0; word < words_; ++word) {
          ancestors_[step * words_ + word] |= ancestors_[parent * words_ + word];
        }
        ancestors_[step * words_ + parent / kWordBits] |= std::uint64_t{1} << (parent % kWordBits);
      }
    }
  }

  bool all_before(const std::vector<int>& earlier, const std::vector<int>& later) const {
    for (const int step : later) {
      for (const int other : earlier) {
        if (((ancestors_[step * words_ + other / kWordBits] >> (other % kWordBits)) & 1) == 0) return false;
      }
    }
    return true;
  }

 private:
  static constexpr int kWordBits = 64;
  std::size_t words_;
  std::vector<std::uint64_t> ancestors_;
};

/// Gives each buffer in turn the lowest offset that is free for it.
ArenaPlan place_in_turn(const std::vector<BufferUse>& buffers, const std::vector<int>& sequence,
                        const StepOrder& order, std::size_t alignment) {
  const auto may_share = [&](const BufferUse& a, const BufferUse& b) {
    return !a.exclusive && !b.exclusive &&
           (order.all_before(a.steps, b.steps) || order.all_before(b.steps, a.steps));
  };
  const auto size_of = [&](int buffer) -> std::size_t { return round_up(buffers[buffer].bytes, alignment); };

  ArenaPlan plan{std::vector<std::size_t>(buffers.size()), 0};
  std::vector<int> by_offset;
  for (const int buffer : sequence) {
    std::size_t offset = 0;
    for (const int placed : by_offset) {
      if (may_share(buffers[buffer], buffers[placed])) continue;
      if (offset + size_of(buffer) <= plan.offsets[placed]) break;
      offset = std::max(offset, plan.offsets[placed] + size_of(placed));
    }
    plan.offsets[buffer] = offset;
    plan.bytes = std::max(plan.bytes, offset + size_of(buffer));
    const auto after = std::find_if(by_offset.begin(), by_offset.end(),
                                    [&](int placed) { return plan.offsets[placed] > offset; });
    by_offset.insert(after, buffer);
  }
  return plan;
}

}  // namespace

ArenaPlan plan_arena(const std::vector<BufferUse>& buffers, const std::vector<std::vector<int>>& waits_for,
                     std::size_t alignment) {
  const StepOrder order(waits_for);
  std::vector<int> sequence(buffers.size());
  std::iota(sequence.begin(), sequence.end(), 0);
  std::ranges::stable_sort(sequence, std::greater{}, [&](int buffer) { return buffers[buffer].bytes; });
  ArenaPlan best = place_in_turn(buffers, sequence, order, alignment);
  // Largest first leaves gaps. Letting whichever buffer ended up on top go first closes most of them.
  constexpr int kAttempts = 8;
  ArenaPlan plan = best;
  for (int attempt = 0; attempt < kAttempts && !sequence.empty(); ++attempt) {
    const auto top = std::ranges::max_element(
        sequence, {}, [&](int buffer) { return plan.offsets[buffer] + buffers[buffer].bytes; });
    std::rotate(sequence.begin(), top, top + 1);
    plan = place_in_turn(buffers, sequence, order, alignment);
    if (plan.bytes < best.bytes) best = plan;
  }
  return best;
}

}  // namespace boxkiln
