#include "backend/cpu/isa.h"

#include <oneapi/dnnl/dnnl.h>

namespace boxkiln::cpu {
namespace {

bool has(dnnl_cpu_isa_t isa) {
  static const dnnl_cpu_isa_t allowed = dnnl_get_effective_cpu_isa();
  return (allowed & isa) == isa;
}

}  // namespace

std::string_view name_of(Isa isa) {
  constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

Isa best_isa() {
#ifdef __x86_64__
  if (has(dnnl_cpu_isa_avx512_core)) return Isa::avx512;
  if (has(dnnl_cpu_isa_avx2) && __builtin_cpu_supports("fma")) return Isa::avx2;
#endif
  return Isa::baseline;
}

bool has_vnni() {
  if (best_isa() == Isa::avx512) return has(dnnl_cpu_isa_avx512_core_vnni);
  return best_isa() == Isa::avx2 && has(dnnl_cpu_isa_avx2_vnni);
}

bool has_amx() {
  return best_isa() == Isa::avx512 && has(dnnl_cpu_isa_avx512_core_amx);
}

}  // namespace boxkiln::cpu
