#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <vector>

namespace boxkiln::cuda {

/// Picks the tilings worth timing. An estimate is good at ranking the members of one family, and poor between
/// families, so only the cheapest of each family is kept.
template <class Tiling>
class Shortlist {
 public:
  using Family = std::array<std::int64_t, 8>;

  void offer(const Family& family, double cost, const Tiling& tiling) {
    const auto [entry, is_new] = cheapest_.try_emplace(family, cost, tiling);
    if (!is_new && cost < entry->second.first) entry->second = {cost, tiling};
  }

  /// The cheapest first.
  std::vector<Tiling> best(std::size_t count) const {
    std::multimap<double, Tiling> ranked;
    for (const auto& [family, entry] : cheapest_) ranked.insert(entry);
    std::vector<Tiling> tilings;
    for (auto entry = ranked.begin(); entry != ranked.end() && tilings.size() < count; ++entry)
      tilings.push_back(entry->second);
    return tilings;
  }

 private:
  std::map<Family, std::pair<double, Tiling>> cheapest_;
};

}  // namespace boxkiln::cuda
