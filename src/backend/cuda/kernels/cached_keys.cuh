// Where the cache keeps a head.
#pragma once

#include "backend/cuda/kernels/arguments.h"

namespace isotone::cuda {
namespace {

// One head's keys in block `block` of the step's list. Its values follow.
template <class Element>
__device__ inline Element* cached_keys(const CacheView& cache, int block, int kv_head) {
  return reinterpret_cast<Element*>(cache.blocks[block] + cache.layer_offset) +
         kv_head * 2 * kBlockPositions * cache.padded_dim;
}

}  // namespace
}  // namespace isotone::cuda
