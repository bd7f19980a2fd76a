#define ISOTONE_VARIED_ATTENTION 1

#include "backend/cuda/kernels/attention_fold.cuh"
#include "backend/cuda/kernels/attention_large.cuh"
#include "backend/cuda/kernels/attention_plain.cuh"
#include "backend/cuda/kernels/attention_small.cuh"
#include "backend/cuda/kernels/kernel_set.h"
#include "backend/cuda/kernels/recurrent.cuh"

namespace isotone::cuda {

template <>
MixerKernels mixer_kernels<kHopper>() {
  const FlashKernels varied{
      .small =
          {{{attention_small<64>}, {attention_small<128>}, {attention_small<256>}, {attention_small<512>}}},
      .large = {{{attention_large<64>}, {attention_large<128>}, {attention_large<256>}}},
      .fold_segments = {fold_segments}};
  return {.varied_attention = varied,
          .plain_attention_f16 = {plain_attention<__half>},
          .plain_attention_f32 = {plain_attention<float>},
          .convolve = {convolve},
          .delta_net = {delta_net<kUsualKeyDim>},
          .wide_delta_net = {delta_net<kWidestKeyDim>}};
}

}  // namespace isotone::cuda
