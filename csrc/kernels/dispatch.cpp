#include "kernels/dispatch.h"

#include "support/refusal.h"

namespace toyfast {

extern const Kernels avx512_kernels, avx2_kernels, neon_kernels, generic_kernels;

std::vector<Isa> available_isas() {
  std::vector<Isa> isas;
#if defined(__x86_64__)
  // Every CPU with AVX2 and FMA also has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw")) {
      isas.push_back({"avx512", &avx512_kernels});
    }
    isas.push_back({"avx2", &avx2_kernels});
  }
#elif defined(__aarch64__)
  isas.push_back({"neon", &neon_kernels});
#endif
  isas.push_back({"generic", &generic_kernels});
  return isas;
}

bool widening_is_free() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

const Kernels& kernels_for(const std::string& isa) {
  for (const Isa& candidate : available_isas()) {
    if (candidate.name == isa) return *candidate.kernels;
  }
  throw Refusal("this CPU cannot run the instruction set ", isa);
}

}  // namespace toyfast
