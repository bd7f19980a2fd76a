#include "backend/cpu/basis_rows.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

namespace isotone::cpu {
namespace {

static_assert(kBasisGroup == kBlockPositions, "a block needs at most one group of rows");

Pages allocate(int64_t block_bytes, int blocks) {
  return {static_cast<size_t>(checked_multiply(block_bytes, blocks, "KV cache")),
          "the KV cache (--context sets its size)"};
}

int64_t factor_bytes(const Rotary& rotary) {
  return byte_size(DType::f32, 2 * std::ssize(rotary.frequencies) * kBlockPositions);
}

}  // namespace

BasisRows::BasisRows(const Program& program, int cache_blocks) {
  for (const CacheLayer& layer : program.cache_layers) {
    const Rotary rotary = key_rotary(program, static_cast<int>(layers_.size())).value_or(Rotary());
    const auto turn = std::find_if(turns_.begin(), turns_.end(),
                                   [&](const Turns& turns) { return turns.rotary == rotary; }) -
                      turns_.begin();
    if (turn == std::ssize(turns_)) turns_.push_back({rotary, allocate(factor_bytes(rotary), cache_blocks)});
    layers_.push_back({.offset = group_size_,
                       .kv_heads = layer.kv_heads,
                       .row_size = 2 * coded_dim(layer.head_dim),
                       .turn = static_cast<int>(turn)});
    group_size_ += int64_t{layer.kv_heads} * kBasisGroup * layers_.back().row_size;
  }
  memory_ = allocate(byte_size(DType::f16, group_size_), cache_blocks);
}

void BasisRows::begin(const Step& step) {
  index_.begin(step);
  for (const StepSequence& sequence : step.sequences) {
    for (; turned_blocks_ * kBlockPositions < sequence.first_position + sequence.rows; ++turned_blocks_) {
      for (const Turns& turns : turns_) turns.fill(turned_blocks_);
    }
  }
}

HeadBasis BasisRows::head(int layer, int kv_head, size_t sequence, int position, int token_index) const {
  const Turns& turns = turns_[layers_[layer].turn];
  const float* cosines = turns.of_block(position / kBlockPositions) + position % kBlockPositions;
  return {.row = row(layers_[layer], kv_head, index_.rows_of(sequence)[position]),
          .is_first = index_.is_first(token_index),
          .turn = {.cosines = cosines,
                   .sines = cosines + kBlockPositions,
                   .stride = 2 * kBlockPositions,
                   .pairs = turns.pairs(),
                   .adjacent = turns.rotary.pairing == Rotary::Pairing::adjacent}};
}

BasisJob BasisRows::job(int layer, int kv_head, size_t sequence) const {
  const Turns& turns = turns_[layers_[layer].turn];
  return {.base = row(layers_[layer], kv_head, 0),
          .group_stride = group_size_,
          .rows = index_.rows_of(sequence).data(),
          .factors = turns.of_block(0),
          .pairs = turns.pairs(),
          .adjacent = turns.rotary.pairing == Rotary::Pairing::adjacent};
}

int64_t BasisRows::saved_bytes() const {
  return int64_t{sizeof(BasisIndex::Block)} + byte_size(DType::f16, group_size_);
}

void BasisRows::save(int32_t block, std::span<std::byte> bytes) {
  std::fill(bytes.begin(), bytes.end(), std::byte{0});
  std::memcpy(bytes.data(), &index_.block(block), sizeof(BasisIndex::Block));
  for_each_piece(index_.block(block), [&](std::span<std::byte> piece, size_t place) {
    std::copy(piece.begin(), piece.end(), &bytes[place]);
  });
}

void BasisRows::restore(int32_t block, std::span<const std::byte> bytes) {
  BasisIndex::Block saved;
  std::copy_n(bytes.begin(), sizeof(saved), reinterpret_cast<std::byte*>(&saved));
  for_each_piece(index_.restore(block, saved), [&](std::span<std::byte> piece, size_t place) {
    std::copy_n(&bytes[place], piece.size(), piece.begin());
  });
}

int64_t BasisRows::most_block_bytes() const {
  // The index also lists each row's holders, the free rows, and each position's row.
  int64_t bytes = saved_bytes() + int64_t{3} * kBlockPositions * int64_t{sizeof(int32_t)};
  for (const Turns& turns : turns_) bytes += factor_bytes(turns.rotary);
  return bytes;
}

float* BasisRows::Turns::of_block(int block) const {
  return reinterpret_cast<float*>(factors.data() + block * factor_bytes(rotary));
}

void BasisRows::Turns::fill(int block) const {
  std::vector<float> cosines(pairs());
  std::vector<float> sines(pairs());
  for (int slot = 0; slot < kBlockPositions; ++slot) {
    rotary.factors(block * kBlockPositions + slot, cosines.data(), sines.data());
    float* at = of_block(block) + slot;
    for (int pair = 0; pair < pairs(); ++pair, at += 2 * kBlockPositions) {
      at[0] = cosines[pair];
      at[kBlockPositions] = sines[pair];
    }
  }
}

uint16_t* BasisRows::row(const Layer& layer, int kv_head, int32_t index) const {
  return reinterpret_cast<uint16_t*>(memory_.data()) + index / kBasisGroup * group_size_ + layer.offset +
         (int64_t{kv_head} * kBasisGroup + index % kBasisGroup) * layer.row_size;
}

void BasisRows::for_each_piece(const BasisIndex::Block& block,
                               const std::function<void(std::span<std::byte>, size_t)>& use) const {
  size_t place = sizeof(block);
  for (const int32_t index : block.rows) {
    if (index < 0) continue;
    for (const Layer& layer : layers_) {
      for (int head = 0; head < layer.kv_heads; ++head) {
        const auto piece = std::as_writable_bytes(std::span(row(layer, head, index), layer.row_size));
        use(piece, place);
        place += piece.size();
      }
    }
  }
}

}  // namespace isotone::cpu
