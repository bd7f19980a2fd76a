// The instruction sets that this processor and its kernel support.
#pragma once

namespace isotone {

struct CpuFeatures {
  bool avx2 = false;         // with FMA and F16C
  bool avx512_vnni = false;  // with F, BW, DQ and VL
  bool avx512_bf16 = false;
  bool neon_dot = false;
  bool amd = false;
};

CpuFeatures detect_cpu_features();

}  // namespace isotone
