#include "backend/cuda/kernels/kernel_set.h"

#define ISOTONE_VARIED_ATTENTION 0

#include "backend/cuda/kernels/attention_fold.cuh"
#include "backend/cuda/kernels/attention_large.cuh"
#include "backend/cuda/kernels/attention_small.cuh"
#include "backend/cuda/kernels/elementwise.cuh"
#include "backend/cuda/kernels/heads.cuh"
#include "backend/cuda/kernels/matmul.cuh"
#include "backend/cuda/kernels/matvec.cuh"
#include "backend/cuda/kernels/pack.cuh"
#include "backend/cuda/kernels/pick.cuh"
#include "backend/cuda/kernels/plain.cuh"
#include "backend/cuda/kernels/row_kernels.cuh"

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
          .map_elements = {map_elements},
          .select_rows = {select_rows},
          .norm = {norm_rows},
          .narrow = {narrow},
          .matvec = {matvec<false>},
          .matmul = {{{matmul<32>}, {matmul<64>}, {matmul<128>}, widest}},
          .plain_matmul = {plain_matmul},
          .heads = {heads},
          .attention = {.small = {{{attention_small<64>}, {attention_small<128>}, {attention_small<256>}}},
                        .large = {{{attention_large<64>}, {attention_large<128>}, {attention_large<256>}}},
                        .fold_segments = {fold_segments}},
          .survey_logits = {survey_logits},
          .gather_candidates = {gather_candidates},
          .pick_token = {pick_token},
          .mixers = mixer_kernels<kHopper>(),
          .experts = expert_kernels<kHopper>(),
          .adapters = adapter_kernels<kHopper>(),
          .coded = coded_kernels<kHopper>(),
          .drafts = draft_kernels<kHopper>()};
}

}  // namespace isotone::cuda
