#define ISOTONE_VARIED_ATTENTION 1

#include "backend/cuda/kernels/attention_coded.cuh"
#include "backend/cuda/kernels/encode_heads.cuh"
#include "backend/cuda/kernels/kernel_set.h"

namespace isotone::cuda {

template <>
CodedKernels coded_kernels<kHopper>() {
  return {.encode = {encode_heads},
          .small = {{{coded_small<64>}, {coded_small<128>}, {coded_small<256>}, {coded_small<512>}}},
          .large = {{{coded_large<64>}, {coded_large<128>}, {coded_large<256>}}},
          .fold = {fold_coded},
          .spread_outputs = {spread_outputs}};
}

}  // namespace isotone::cuda
