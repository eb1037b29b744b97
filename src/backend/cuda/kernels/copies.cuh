// Copies between global and shared memory that run while the threads go on, and the barriers that order them.
#pragma once

#include "common.cuh"

DEVICE unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Copies 16 bytes, or writes zeros.
template <bool Reused>
DEVICE void copy_async(const char* shared, const char* global, bool valid) {
  const unsigned to = shared_address(shared);
  const int bytes = valid ? 16 : 0;
  if constexpr (Reused) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(bytes));
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(bytes));
  }
}
DEVICE void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}
template <int Pending>
DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Lets the tensor cores and the copy engine see what this thread wrote to shared memory.
DEVICE void publish_to_engines() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// An mbarrier. Its phases are told apart by their parity alone, so a waiter must not get two ahead.
struct Barrier {
  unsigned address;

  DEVICE Barrier operator[](int index) const { return {address + 8 * index}; }
  DEVICE void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  DEVICE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  // Phase -1 counts as complete.
  DEVICE void await(int phase) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        "@!done bra again; }" ::"r"(address),
        "r"(phase & 1)
        : "memory");
  }
};

// The driver's description of a tensor, for Hopper's copy engine. Every one has four axes, innermost first.
// A load gives zeros outside the tensor, and a store skips what is outside.
struct alignas(64) TensorMap {
  char opaque[128];

  DEVICE void prefetch() const { asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory"); }
  DEVICE void load(unsigned to, int4 at, Barrier done) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
        "l"(this), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(done.address)
        : "memory");
  }
  // One tap of consecutive windows, from the window whose corner is `at`.
  DEVICE void load_tap(unsigned to, int4 at, unsigned short dx, unsigned short dy, Barrier done) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(to),
        "l"(this), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(done.address), "h"(dx), "h"(dy)
        : "memory");
  }
  DEVICE void store(unsigned from, int4 at) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];" ::"l"(this),
        "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(from)
        : "memory");
  }
};

// Returns once this thread's stores have read their shared memory.
DEVICE void await_stores() {
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}
