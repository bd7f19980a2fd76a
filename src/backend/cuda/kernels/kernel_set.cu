#include "backend/cuda/kernels/kernel_set.h"

#include "backend/cuda/kernels/attention_large.cuh"
#include "backend/cuda/kernels/attention_small.cuh"
#include "backend/cuda/kernels/elementwise.cuh"
#include "backend/cuda/kernels/matmul.cuh"
#include "backend/cuda/kernels/matvec.cuh"
#include "backend/cuda/kernels/pick.cuh"
#include "backend/cuda/kernels/plain.cuh"

namespace isotone::cuda {

#if ISOTONE_HOPPER
KernelSet hopper_kernels() {
  const Kernel<MatmulArguments> widest{matmul<256>};
#else
KernelSet ampere_kernels() {
  const Kernel<MatmulArguments> widest;
#endif
  return {.name = kHopper ? "hopper" : "ampere",
          .overlaps_launches = kHopper,
          .scale_rows = {scale_rows},
          .pack = {pack},
          .embed = {embed},
          .elementwise = {elementwise},
          .select_rows = {select_rows},
          .norm = {norm_rows},
          .narrow = {narrow},
          .matvec = {matvec},
          .matmul = {{{matmul<32>}, {matmul<64>}, {matmul<128>}, widest}},
          .plain_matmul = {plain_matmul},
          .heads = {heads},
          .attention_small = {{{attention_small<64>}, {attention_small<128>}, {attention_small<256>}}},
          .attention_large = {{{attention_large<64>}, {attention_large<128>}, {attention_large<256>}}},
          .fold_segments = {fold_segments},
          .plain_attention_f16 = {plain_attention<__half>},
          .plain_attention_f32 = {plain_attention<float>},
          .survey_logits = {survey_logits},
          .gather_candidates = {gather_candidates},
          .pick_token = {pick_token}};
}

}  // namespace isotone::cuda
