#pragma once

namespace boxkiln {

/// A container may see every core of its host, and be allowed the time of only a few.
int within_cpu_quota(int cores);

/// Those that this thread may run on, within the quota.
int available_cores();

/// Says that other threads have work for every core. A back end then gives this one no helpers, and lets it
/// sleep instead of spinning while it waits for a device.
void share_cores_on_this_thread();
bool this_thread_shares_cores();

}  // namespace boxkiln
