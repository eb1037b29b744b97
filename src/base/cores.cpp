#include "base/cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace boxkiln {
namespace {

thread_local bool shares_cores = false;

}  // namespace

int within_cpu_quota(int cores) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  const bool is_limited = std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0;
  return is_limited ? static_cast<int>(std::clamp<std::int64_t>(quota / period, 1, cores)) : cores;
}

int available_cores() {
  cpu_set_t cores;
  return within_cpu_quota(sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1);
}

void share_cores_on_this_thread() {
  shares_cores = true;
}

bool this_thread_shares_cores() {
  return shares_cores;
}

}  // namespace boxkiln
