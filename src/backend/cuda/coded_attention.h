// The launches that write and read a cache layer of codes.
#pragma once

#include "backend/cuda/plan.h"

namespace isotone::cuda {

constexpr int kWidestLargeHead = 256;
constexpr int kWidestFlashHead = 512;

// The layer's view, with the rotary encoding of its basis keys in GPU memory.
CodedView plan_coded_view(Planner& planner, int cache_layer);

// Does the work of the `heads` kernel.
void launch_encode(const Frame& frame, const HeadsArguments& heads, const CodedView& coded,
                   bool spreads_queries, int rows);

// `attention` is as for an f16 layer. Its queries are spread already if `are_spread`.
void launch_coded_attention(const Frame& frame, const AttentionArguments& attention, const CodedView& coded,
                            bool are_spread);

}  // namespace isotone::cuda
