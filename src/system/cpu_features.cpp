#include "system/cpu_features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace isotone {

CpuFeatures detect_cpu_features() {
  CpuFeatures features;
#if defined(__x86_64__)
  unsigned registers[4] = {};
  const bool f16c = __get_cpuid(1, &registers[0], &registers[1], &registers[2], &registers[3]) != 0 &&
                    (registers[2] & bit_F16C) != 0;
  features.avx2 = f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  features.avx512_vnni = features.avx2 && __builtin_cpu_supports("avx512f") &&
                         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
  features.avx512_bf16 = features.avx512_vnni && __builtin_cpu_supports("avx512bf16");
  __get_cpuid_count(7, 1, &registers[0], &registers[1], &registers[2], &registers[3]);
  features.avx2_vnni = features.avx2 && (registers[0] & bit_AVXVNNI) != 0;
  __get_cpuid_count(7, 0, &registers[0], &registers[1], &registers[2], &registers[3]);
  constexpr unsigned kAmxBits = 1U << 22 | 1U << 24 | 1U << 25;  // BF16, the registers, and int8
  constexpr int kRequestPermission = 0x1023;
  constexpr int kMatrixState = 18;
  features.amx = features.avx512_bf16 && (registers[3] & kAmxBits) == kAmxBits &&
                 syscall(SYS_arch_prctl, kRequestPermission, kMatrixState) == 0;
  features.amd = __builtin_cpu_is("amd");
#elif defined(__aarch64__)
  features.neon_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return features;
}

}  // namespace isotone
