#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <string>

namespace boxkiln {

/// `reserve`, in huge pages where the system has them: filling small ones costs several times the copy.
inline void reserve_large(std::string& bytes, std::size_t size) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  bytes.reserve(size);
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(bytes.data()) % kHugePage;
  if (size >= skipped + kHugePage)
    ::madvise(bytes.data() + skipped, (size - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace boxkiln
