// The instruction sets that this processor and its kernel support.
#pragma once

namespace isotone {

struct CpuFeatures {
  bool avx2 = false;  // with FMA and F16C
  bool avx2_vnni = false;
  bool avx512_vnni = false;  // with F, BW, DQ and VL
  bool avx512_bf16 = false;
  bool amx = false;  // for int8 and BF16, with all of the above
  bool neon_dot = false;
  bool amd = false;
};

// Also asks Linux to let the process use AMX.
CpuFeatures detect_cpu_features();

}  // namespace isotone
