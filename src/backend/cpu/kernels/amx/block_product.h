// The two loop orders of block_rule.h: vectors for few tokens, and AMX for many.
#pragma once

#include "backend/cpu/kernels/amx/block_rule.h"
#include "backend/cpu/kernels/streamed_product.h"

namespace isotone::cpu {
namespace {

constexpr int kBlockTokens = 4;  // whose sums share the vector registers

// One block of a panel, unpacked in registers.
template <class Weights, int kTokens>
void multiply_block(const std::byte* packed, const BlockInput* inputs, float* sums, int sums_stride,
                    int tokens) {
  if constexpr (kTokens > 1) {
    if (tokens < kTokens)
      return multiply_block<Weights, kTokens - 1>(packed, inputs, sums, sums_stride, tokens);
  }
  using Rule = BlockRule<typename Weights::Rule>;
  constexpr int kPieceBytes = Shape<Weights>::kBlockBytes / kBlockPieces;
  constexpr int kWords = 8 / Rule::kGroups;
  typename Rule::Terms terms;
  Words dots[kTokens] = {};
  ISOTONE_UNROLL
  for (int index = 0; index < kBlockPieces; ++index) {
    fetch_ahead<kFewShape, kPieceBytes>(packed + index * kPieceBytes);
    typename Rule::Piece piece{terms, index};
    Weights::unpack({packed, 0}, index, piece);
    ISOTONE_UNROLL
    for (int group = 0; group < Rule::kGroups; ++group) {
      Words parts[kTokens] = {};
      ISOTONE_UNROLL
      for (int word = group * kWords; word < (group + 1) * kWords; ++word) {
        ISOTONE_UNROLL
        for (int t = 0; t < kTokens; ++t)
          parts[t] = dot_add<255>(parts[t], piece.codes[word], splat(inputs[t].words[8 * index + word]));
      }
      ISOTONE_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        dots[t] += parts[t] * piece.steps[group];
        // Otherwise the compiler regroups the sums and starts later loads, and runs out of registers.
        asm volatile("" : "+v"(dots[t])::"memory");
      }
    }
  }
  ISOTONE_UNROLL
  for (int t = 0; t < kTokens; ++t, sums += sums_stride) {
    if constexpr (Rule::kOffset != 0) dots[t] -= Rule::weighted_sums(terms, inputs[t]) * Rule::kOffset;
    store(sums, Rule::add_block(load<Floats>(sums), dots[t], terms, inputs[t]));
  }
}

template <class Weights>
void multiply_blocks_streamed(const Product& job) {
  clear_sums(job);
  const int streams = job.tokens == 1 ? kStreamShape.streams : kFewShape.streams;
  const int rounds = (job.panels + streams - 1) / streams;
  for (int round = 0; round < rounds; ++round) {
    for (int block = 0; block < job.blocks; ++block) {
      const auto* inputs = first_input<BlockInput>(job, block);
      for (int panel = round; panel < job.panels; panel += rounds) {
        const std::byte* packed =
            job.weights + (int64_t{panel} * job.blocks + block) * Shape<Weights>::kBlockBytes;
        for (int token = 0; token < job.tokens; token += kBlockTokens) {
          multiply_block<Weights, kBlockTokens>(packed, inputs + token,
                                                job.sums + token * job.sums_stride + panel * kPanelRows,
                                                job.sums_stride, job.tokens - token);
        }
      }
    }
  }
}

// One block of a panel as AMX reads it. Steps times a code take up to 14 bits, so they lie in two planes.
template <class Weights>
struct Planes {
  using Rule = BlockRule<typename Weights::Rule>;

  Words low[kBlockValues / 4];  // unsigned bytes
  Words high[kBlockValues / 4];
  typename Rule::Terms terms;

  ISOTONE_INLINE void unpack(const std::byte* packed) {
    constexpr __mmask64 kOddBytes = 0xAAAAAAAAAAAAAAAA;
    ISOTONE_UNROLL
    for (int index = 0; index < kBlockPieces; ++index) {
      typename Rule::Piece piece{terms, index};
      Weights::unpack({packed, 0}, index, piece);
      ISOTONE_UNROLL
      for (int word = 0; word < 8; ++word) {
        const Words steps = piece.steps[word * Rule::kGroups / 8] & 0xFF;
        const Words factors = steps | steps << 16;
        // The products of a word's even codes, or of its odd ones, as int16.
        const auto times = [&](Words codes, int shift) {
          return _mm512_maddubs_epi16(as<__m512i>(codes), as<__m512i>(factors << shift));
        };
        const __m512i offset = Rule::kOffset == 0 ? __m512i{} : times(splat(Rule::kOffset * 0x10001U), 0);
        const __m512i even = _mm512_sub_epi16(times(piece.codes[word], 0), offset);
        const __m512i odd = _mm512_sub_epi16(times(piece.codes[word], 8), offset);
        low[8 * index + word] = as<Words>(_mm512_mask_blend_epi8(kOddBytes, even, _mm512_slli_epi16(odd, 8)));
        high[8 * index + word] =
            as<Words>(_mm512_mask_blend_epi8(kOddBytes, _mm512_srli_epi16(even, 8), odd));
      }
    }
  }
};

// The dot products of one group of tokens with the low plane, and with the high.
using PlaneDots = Words[2][kMatrixTokens];

template <bool kTwoMatrices>
void multiply_planes(const Words* low, const Words* high, const BlockInput* inputs, PlaneDots& dots) {
  clear_matrix<0>();
  clear_matrix<1>();
  if constexpr (kTwoMatrices) {
    clear_matrix<2>();
    clear_matrix<3>();
  }
  ISOTONE_UNROLL
  for (int word = 0; word < kBlockValues / 4; word += kMatrixRows) {
    load_matrix<4>(inputs[0].words + word, sizeof(BlockInput));
    load_matrix<6>(low + word, sizeof(Words));
    add_byte_products<0, 4, 6, false>();
    load_matrix<7>(high + word, sizeof(Words));
    add_byte_products<1, 4, 7, true>();
    if constexpr (kTwoMatrices) {
      load_matrix<5>(inputs[kMatrixRows].words + word, sizeof(BlockInput));
      add_byte_products<2, 5, 6, false>();
      add_byte_products<3, 5, 7, true>();
    }
  }
  store_matrix<0>(dots[0], sizeof(Words));
  store_matrix<1>(dots[1], sizeof(Words));
  if constexpr (kTwoMatrices) {
    store_matrix<2>(dots[0] + kMatrixRows, sizeof(Words));
    store_matrix<3>(dots[1] + kMatrixRows, sizeof(Words));
  }
}

// One block of the inputs, and the sums, stay in the second-level cache while two panels at a time pass
// through the first.
template <class Weights>
void multiply_blocks_tiled(const Product& job) {
  using Rule = BlockRule<typename Weights::Rule>;
  constexpr int kBlockBytes = Shape<Weights>::kBlockBytes;
  const auto locate = [&](int panel, int block) {
    return job.weights + (int64_t{panel} * job.blocks + block) * kBlockBytes;
  };
  const int groups = (job.tokens + kMatrixTokens - 1) / kMatrixTokens;
  const int share = (kBlockBytes / kCacheLine / groups + 1) * kCacheLine;
  clear_sums(job);
  Planes<Weights> planes[2];
  PlaneDots dots[2];
  int shaped_tokens = 0;
  for (int block = 0; block < job.blocks; ++block) {
    for (int panel = 0; panel < job.panels; panel += 2) {
#pragma GCC unroll 1
      for (int i = 0; i < 2; ++i) planes[i].unpack(locate(panel + i, block));
      for (int group = 0; group < groups; ++group) {
        const int tokens = lesser(kMatrixTokens, job.tokens - group * kMatrixTokens);
        if (tokens != shaped_tokens) shape_matrices(shaped_tokens = tokens);
        const BlockInput* inputs = first_input<BlockInput>(job, block) + group * kMatrixTokens;
        float* const first_sums = job.sums + group * kMatrixTokens * job.sums_stride + panel * kPanelRows;
        for (int i = 0; i < 2; ++i) {
          const std::byte* next =
              panel + 2 < job.panels ? locate(panel + 2 + i, block) : locate(i, block + 1);
          for (int at = group * share; at < lesser((group + 1) * share, kBlockBytes); at += kCacheLine)
            __builtin_prefetch(next + at, 0, 2);
          (tokens > kMatrixRows ? multiply_planes<true>
                                : multiply_planes<false>)(planes[i].low, planes[i].high, inputs, dots[i]);
        }
        const typename Rule::Terms terms[2] = {planes[0].terms, planes[1].terms};
        for (int t = 0; t < tokens; ++t) {
          ISOTONE_UNROLL
          for (int i = 0; i < 2; ++i) {
            float* sums = first_sums + t * job.sums_stride + i * kPanelRows;
            store(sums, Rule::add_block(load<Floats>(sums), dots[i][0][t] + (dots[i][1][t] << 8), terms[i],
                                        inputs[t]));
          }
        }
      }
    }
  }
  release_matrices();
}

template <class Weights>
void multiply_blocks(const Product& job) {
  constexpr int kLeastMatrixTokens = 9;
  (job.tokens < kLeastMatrixTokens ? multiply_blocks_streamed<Weights> : multiply_blocks_tiled<Weights>)(job);
}

}  // namespace
}  // namespace isotone::cpu
