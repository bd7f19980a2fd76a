#include "backend/cpu/training_kernels.h"

namespace isotone::cpu {

const TrainingKernels& find_training_kernels([[maybe_unused]] const std::string& name) {
#if defined(__x86_64__)
  if (name.starts_with("avx512") || name == "amx") return avx512_training_kernels();
  if (name.starts_with("avx2")) return avx2_training_kernels();
#elif defined(__aarch64__)
  if (name == "neon") return neon_training_kernels();
#endif
  return portable_training_kernels();
}

}  // namespace isotone::cpu
