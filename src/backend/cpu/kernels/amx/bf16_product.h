// BF16 weights against activations rounded to BF16, in AMX's registers. A block of a panel is already one
// of its matrices. AMX rounds in its own way, so it serves any number of tokens, even one.
#pragma once

#include "backend/cpu/kernels/streamed_product.h"

namespace isotone::cpu {
namespace {

struct Bf16Input {
  uint32_t words[16];

  static constexpr int kValues = 32;
  static constexpr int kPerStretch = 8;

  void set(const float* values) {
    store(words, _mm512_cvtne2ps_pbh(load<Floats>(values + kLanes), load<Floats>(values)));
  }
  void get(float* values) const {
    for (int i = 0; i < kValues; i += kLanes) store(values + i, load_shorts(words + i / 2) << 16);
  }
};

constexpr int kBf16BlockBytes = panel_block_bytes(DType::bf16);

// Some blocks of two panels, and the tokens of one or two matrices.
struct Bf16Patch {
  int panel;
  int first_block;
  int end_block;
  int token;
  int tokens;
  // With each block, so many bytes are fetched from this far beyond it in both panels.
  int64_t ahead;
  int fetched_bytes;
};

template <bool kTwoMatrices>
void multiply_bf16_patch(const Product& job, const Bf16Patch patch) {
  constexpr int64_t kInputStride = sizeof(Bf16Input) * Bf16Input::kPerStretch;
  const int64_t panel_bytes = int64_t{job.blocks} * kBf16BlockBytes;
  const int64_t sums_stride = job.sums_stride * sizeof(float);
  const auto for_each_sum = [&](auto body) {
    float* sums = job.sums + patch.token * job.sums_stride + patch.panel * kPanelRows;
    body.template operator()<0>(sums);
    body.template operator()<1>(sums + kPanelRows);
    if constexpr (kTwoMatrices) {
      body.template operator()<2>(sums + kMatrixRows * job.sums_stride);
      body.template operator()<3>(sums + kMatrixRows * job.sums_stride + kPanelRows);
    }
  };
  for_each_sum([&]<int kMatrix>(const float* sums) {
    patch.first_block == 0 ? clear_matrix<kMatrix>() : load_matrix<kMatrix>(sums, sums_stride);
  });
  for (int block = patch.first_block; block < patch.end_block; ++block) {
    const std::byte* weights = job.weights + patch.panel * panel_bytes + block * kBf16BlockBytes;
    const Bf16Input* inputs = first_input<Bf16Input>(job, block) + patch.token * Bf16Input::kPerStretch;
    for (int line = 0; line < patch.fetched_bytes; line += kCacheLine) {
      __builtin_prefetch(weights + patch.ahead + line, 0, 2);
      __builtin_prefetch(weights + patch.ahead + line + panel_bytes, 0, 2);
    }
    load_matrix<4>(inputs, kInputStride);
    load_matrix<6>(weights, kMatrixRowBytes);
    add_bf16_products<0, 4, 6>();
    load_matrix<7>(weights + panel_bytes, kMatrixRowBytes);
    add_bf16_products<1, 4, 7>();
    if constexpr (kTwoMatrices) {
      load_matrix<5>(inputs + kMatrixRows * Bf16Input::kPerStretch, kInputStride);
      add_bf16_products<2, 5, 6>();
      add_bf16_products<3, 5, 7>();
    }
  }
  for_each_sum([&]<int kMatrix>(float* sums) { store_matrix<kMatrix>(sums, sums_stride); });
}

// With several groups of tokens, a run of columns stays in the second-level cache, and each group fetches its
// share of the next two panels.
inline void multiply_bf16(const Product& job) {
  constexpr int kRunBlocks = 32;
  const int groups = (job.tokens + kMatrixTokens - 1) / kMatrixTokens;
  const int run = groups == 1 ? job.blocks : kRunBlocks;
  const int share = (kBf16BlockBytes / kCacheLine + groups - 1) / groups * kCacheLine;
  const int64_t panel_bytes = int64_t{job.blocks} * kBf16BlockBytes;
  int shaped_tokens = 0;
  for (int first = 0; first < job.blocks; first += run) {
    for (int panel = 0; panel < job.panels; panel += 2) {
      const int64_t next =
          panel + 2 < job.panels ? 2 * panel_bytes : run * kBf16BlockBytes - panel * panel_bytes;
      for (int group = 0; group < groups; ++group) {
        const Bf16Patch patch{.panel = panel,
                              .first_block = first,
                              .end_block = lesser(first + run, job.blocks),
                              .token = group * kMatrixTokens,
                              .tokens = lesser(kMatrixTokens, job.tokens - group * kMatrixTokens),
                              .ahead = groups == 1 ? kFewShape.bytes_ahead : next + group * share,
                              .fetched_bytes = lesser(share, kBf16BlockBytes - group * share)};
        if (patch.tokens != shaped_tokens) shape_matrices(shaped_tokens = patch.tokens);
        (patch.tokens > kMatrixRows ? multiply_bf16_patch<true> : multiply_bf16_patch<false>)(job, patch);
      }
    }
  }
  release_matrices();
}

}  // namespace
}  // namespace isotone::cpu
