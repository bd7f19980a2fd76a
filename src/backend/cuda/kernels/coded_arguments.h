// What the host hands to the kernels for the stores that keep codes, which program/kv_store.h defines.
#pragma once

#include "backend/cuda/kernels/arguments.h"

namespace isotone::cuda {

// A head's share of a block is four pieces of keys, and then four of values. A piece has lines of codes, and
// then an f16 multiplier for each of its positions. A line has eight 16-bit words for each position. Word e
// holds element e of two or four units of eight columns, so a matrix load gives a lane its share of as many
// tensor-core operands, whether it transposes or not.
constexpr int kBlockPieces = 4;
constexpr int kPiecePositions = kBlockPositions / kBlockPieces;
constexpr int line_offset(int line, int position) { return (line * kPiecePositions + position) * 16; }
constexpr int piece_code_bytes(int padded_dim, int bits) { return kPiecePositions * padded_dim * bits / 8; }
constexpr int piece_bytes(int padded_dim, int bits) {
  return piece_code_bytes(padded_dim, bits) + kPiecePositions * 2;
}

// The basis rows of a step.
struct BasisList {
  std::byte* const* rows = nullptr;  // for each position of the step's list of blocks; null if it has none
  const int32_t* firsts = nullptr;   // for each row of the step, whether it fills its basis row
};

// What a layer has beside its codes.
struct CodedView {
  int bits = 8;
  int dim = 0;  // coded_dim()
  int run = 0;  // hadamard_run()
  float run_factor = 0;
  int hot_blocks = -1;  // of a tiered layer
  CacheView hot;
  // A basis row holds, for each head, padded_dim f16 values of its key and as many of its value.
  const BasisList* basis = nullptr;
  int64_t basis_offset = 0;
  const float* frequencies = nullptr;  // that turn a basis key
  int pairs = 0;
  bool halves = false;
};

constexpr int kCodingWarps = 4;
constexpr int kCodingArrays = 4;  // of CodedView::dim floats, in each warp's shared memory

// As HeadsArguments, but each head of the output has `output_dim` elements.
struct EncodeArguments {
  HeadsArguments heads;
  CodedView coded;
  int output_dim = 0;
  bool spreads_queries = false;
  bool fills_basis = false;  // and does nothing else
};

constexpr int kSmallCodedThreads = 256;
constexpr int kMostCodeSlots = 8;

// The attention's queries and output have heads of coded.dim elements, and may be the same memory.
struct CodedAttentionArguments {
  AttentionArguments attention;
  CodedView coded;
  int code_slots = 0;  // for blocks of codes, as attention.slots is for f16 tiles
  Activations result;  // where the output goes once it is spread back
  int result_dim = 0;
};

}  // namespace isotone::cuda
