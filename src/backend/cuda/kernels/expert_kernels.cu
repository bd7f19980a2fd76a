#include "backend/cuda/kernels/expert_matmul.cuh"
#include "backend/cuda/kernels/expert_matvec.cuh"
#include "backend/cuda/kernels/expert_rows.cuh"
#include "backend/cuda/kernels/kernel_set.h"
#include "backend/cuda/kernels/routing.cuh"

namespace isotone::cuda {

template <>
ExpertKernels expert_kernels<kHopper>() {
  return {.router_by_element = {router<1, 1, 16>},
          .router_by_tile = {router<kRouterTileRows, kRouterTileColumns, 2>},
          .route_few = {route<true>},
          .route = {route<false>},
          .first_matvec = {expert_matvec<false>},
          .last_matvec = {expert_matvec<true>},
          .group_pairs = {group_pairs},
          .narrow_inputs = {narrow_inputs},
          .narrow_hidden = {narrow_hidden},
          .small_matmul = {expert_matmul<kSmallExpertTile>},
          .large_matmul = {expert_matmul<kLargeExpertTile>},
          .plain_matmul = {plain_expert_matmul},
          .gate = {gate_pairs},
          .combine = {combine_pairs}};
}

}  // namespace isotone::cuda
