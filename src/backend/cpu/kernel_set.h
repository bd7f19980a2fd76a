// The boundary between the executor, which is built once, and the kernels, which are built for each
// instruction set. Kernels run on one thread, allocate nothing and never throw.
#pragma once

#include <cstddef>
#include <cstdint>

#include "program/operation.h"
#include "tensor/dtype.h"

namespace isotone::cpu {

constexpr int kCacheLine = 64;

// Activations are scaled, and products are shared out, in chunks of this many values.
constexpr int kChunk = 32;

// How a product wants its input. An operand is [stretch of columns, row, stretch_bytes], so that
// one stretch of many rows is read as one stream.
struct Encoding {
  int stretch_values = 0;
  int stretch_bytes = 0;
  bool whole_rows = false;  // a scale spans several chunks, so only whole rows can be encoded
  // Writes columns [first, first + count) of one of the operand's `rows` rows. `first` is a multiple
  // of kChunk, and a last partial chunk is padded with zeros.
  void (*encode)(const float* values, int first, int count, std::byte* operand, int row, int rows) = nullptr;
  // The row's first `count` values as the product sees them. Fills whole chunks.
  void (*decode)(const std::byte* operand, int row, int rows, int count, float* values) = nullptr;
};

constexpr int64_t operand_row_bytes(const Encoding& encoding, int width) {
  return int64_t{(width + encoding.stretch_values - 1) / encoding.stretch_values} * encoding.stretch_bytes;
}

// sums[token, row] = dot(operand[first_token + token], weights[row]), for a run of panels.
struct Product {
  const std::byte* weights = nullptr;
  int panels = 0;  // even
  int blocks = 0;  // in each panel
  const std::byte* operand = nullptr;
  int operand_rows = 0;
  int first_token = 0;
  int tokens = 0;
  float* sums = nullptr;
  int sums_stride = 0;
};

// From this many tokens on, a product is bound by arithmetic alone, and is cut into tiles that fit the
// caches.
constexpr int kTiledFromTokens = 48;

struct ProductKernel {
  Encoding encoding;
  void (*multiply)(const Product&) = nullptr;
};

using FindProduct = ProductKernel (*)(DType weights, bool f32_activations);

// A KV head's part of a cache block is its keys, [head_dim, position], then its values,
// [position, padded_dim]. Codes are followed by the keys' scales and the values', each f32 [position].
// Two rows of 4-bit codes share their bytes, with the even one in the low half.
struct HeadCache {
  std::byte* base = nullptr;  // in block 0
  int64_t block_stride = 0;   // bytes
  int head_dim = 0;
  int padded_dim = 0;  // a multiple of 16
  bool f32 = false;
  int bits = 0;  // of its codes; 0 for floats
};

// Basis rows lie in groups of this many.
constexpr int kBasisGroup = 64;

// What a basis store adds to an AttentionJob.
struct BasisJob {
  const uint16_t* base = nullptr;  // the head's part of row 0: a key and a value, each [padded_dim]
  int64_t group_stride = 0;        // in f16 values
  const int32_t* rows = nullptr;   // by position
  const float* factors = nullptr;  // that turn a key: [block, pair, cosines then sines, position]
  int pairs = 0;
  bool adjacent = false;
  const float* queries = nullptr;  // as they were before they were spread
  int query_stride = 0;
  int head_dim = 0;
  float* scratch = nullptr;  // (the job's queries + 32) * padded_dim of them
};

// An attention state is a query's unnormalised output, [padded_dim], then kStateTail floats that
// begin with its highest score and the total of its weights.
constexpr int kStateTail = 16;

// The query heads of one KV head, for consecutive tokens, over a run of segments.
struct AttentionJob {
  HeadCache cache;
  const int32_t* blocks = nullptr;
  const float* queries = nullptr;  // [tokens, query_stride], at the first of `group` heads
  int query_stride = 0;
  int group = 0;
  int tokens = 0;
  int first_position = 0;
  // A token sees from `behind` positions before its own to `ahead` after it, short of `end_position`.
  int behind = 0;
  int ahead = 0;
  int end_position = 0;
  float scale = 0;
  float soft_cap = 0;
  int first_segment = 0;
  int end_segment = 0;
  float* states = nullptr;   // out: [tokens, group] states
  float* scratch = nullptr;  // attention_scratch_floats() of them, 64-byte aligned
  // With `hot_blocks`, a token reads this f16 form of the keys at most `hot_reach` blocks before its own.
  HeadCache hot;
  const int32_t* hot_blocks = nullptr;
  int hot_reach = 0;
  const BasisJob* basis = nullptr;
};

constexpr int64_t attention_scratch_floats(int64_t queries, int64_t padded_dim) {
  return queries * (2 * padded_dim + 128) + 64 * padded_dim + 64;
}

// Rotation factors for one position, laid out like the rotated elements of a head:
// output[i] = input[i] * cosines[i] + input[partner of i] * sines[i].
struct Rotation {
  const float* cosines = nullptr;
  const float* sines = nullptr;
  int pairs = 0;
  bool adjacent = false;
};

// One token of the delta rule. The kernel fills in the last three.
struct DeltaToken {
  float decay = 0;
  float write = 0;
  float query_scale = 0;
  float key_scale = 0;
  float overlap = 0;  // the query's dot product with the key
};

constexpr int kDeltaStrip = 16;

// One head, for consecutive tokens.
struct DeltaJob {
  const float* queries = nullptr;
  const float* keys = nullptr;
  const float* values = nullptr;
  int input_stride = 0;
  float* output = nullptr;
  int output_stride = 0;
  int key_dim = 0;
  int value_dim = 0;
  DeltaToken* tokens = nullptr;
  int count = 0;
  float* state = nullptr;  // [strip of value dimensions, key_dim, kDeltaStrip]
};

// Optional arrays may be null. An output may be one of the inputs, except in `rotate`.
struct KernelSet {
  FindProduct product;
  FindProduct row_product;  // for a caller that can encode whole rows

  // output = factor * (down x input), with `down` as [rank, columns].
  void (*project_down)(const float* down, int rank, int columns, const float* input, float factor,
                       float* output);
  // sums += up x input, with `up` as [chunks, rank, kChunk].
  void (*project_up)(const float* up, int rank, int chunks, const float* input, float* sums);

  void (*add)(const float* left, const float* right, int count, float* output);
  void (*activate)(Activation activation, const float* input, const float* factor, int count, float* output);
  void (*add_scaled)(const float* input, float factor, int count, float* sums);
  void (*add_products)(const float* left, const float* right, int count, float* sums);
  void (*scale)(const float* input, float factor, float soft_cap, int count, float* output);
  void (*clamped_gate)(const ClampedGate& clamp, const float* gate, const float* up, int count,
                       float* output);
  void (*normalise)(const Norm& norm, const float* input, const float* scale, const float* bias, int count,
                    float* output);
  void (*rotate)(const Rotation& rotation, const float* input, int heads, int head_dim, float* output);

  // False if an f16 cache cannot hold the head.
  bool (*store_head)(const HeadCache& cache, int32_t block, int slot, const float* key, const float* value);
  void (*attend)(const AttentionJob& job);
  // Folds the state of a later segment into `total`.
  void (*fold_state)(float* total, const float* later, int padded_dim);
  void (*finish_state)(const float* state, const float* sink, int head_dim, int padded_dim, float* output);

  void (*delta_rule)(const DeltaJob& job);
};

// A set that differs from `base` in its products alone.
KernelSet with_products(KernelSet base, FindProduct product, FindProduct row_product = nullptr);

const KernelSet& portable_kernels();
#if defined(__x86_64__)
const KernelSet& avx2_kernels();
const KernelSet& avx2_vnni_kernels();
const KernelSet& avx512_vnni_kernels();
const KernelSet& avx512_bf16_kernels();
const KernelSet& amx_kernels();
#elif defined(__aarch64__)
const KernelSet& neon_kernels();
#endif

}  // namespace isotone::cpu
