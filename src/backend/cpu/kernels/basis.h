// Gathers the basis rows of one block's positions into the tiles that attention multiplies.
#pragma once

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/kernels/small_product.h"
#include "program/step.h"

namespace isotone::cpu {
namespace {

using EightHalves = uint16_t __attribute__((vector_size(16)));

// Three rounds of interleaving transpose eight rows of eight.
ISOTONE_INLINE void transpose_halves(EightHalves (&rows)[8]) {
  ISOTONE_UNROLL
  for (int round = 0; round < 3; ++round) {
    EightHalves mixed[8];
    ISOTONE_UNROLL
    for (int i = 0; i < 4; ++i) {
      mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
    ISOTONE_UNROLL
    for (int i = 0; i < 8; ++i) rows[i] = mixed[i];
  }
}

class BasisBlock {
 public:
  // The block has `count` positions. The rest are masked, so any finite row serves for them.
  BasisBlock(const BasisJob& job, int dim, int block, int count)
      : job_(job), dim_(dim), factors_(job.factors + int64_t{block} * 2 * job.pairs * kBlockPositions) {
    for (int slot = 0; slot < kBlockPositions; ++slot) {
      const unsigned row = job.rows[block * kBlockPositions + lesser(slot, count - 1)];
      rows_[slot] = job.base + row / kBasisGroup * job.group_stride + row % kBasisGroup * 2 * dim;
    }
  }

  // Fills `keys`, [dim, position], with each basis key turned to its position. `halves` is as many.
  void turn_keys(uint16_t* halves, float* keys) const {
    for (int slot = 0; slot < kBlockPositions; slot += 8) {
      for (int first = 0; first < dim_; first += 8) {
        EightHalves square[8];
        ISOTONE_UNROLL
        for (int i = 0; i < 8; ++i) square[i] = load<EightHalves>(rows_[slot + i] + first);
        transpose_halves(square);
        ISOTONE_UNROLL
        for (int i = 0; i < 8; ++i) store(halves + (first + i) * kBlockPositions + slot, square[i]);
      }
    }
    const int pairs = job_.pairs;
    const int first_stride = (job_.adjacent ? 2 : 1) * kBlockPositions;
    const int partner = (job_.adjacent ? 1 : pairs) * kBlockPositions;
    const float* factors = factors_;
    for (int pair = 0; pair < pairs; ++pair, factors += 2 * kBlockPositions) {
      ISOTONE_UNROLL
      for (int slot = 0; slot < kBlockPositions; slot += kLanes) {
        const int at = pair * first_stride + slot;
        const Floats x = load_halves(halves + at);
        const Floats y = load_halves(halves + at + partner);
        const auto cosine = load<Floats>(factors + slot);
        const auto sine = load<Floats>(factors + kBlockPositions + slot);
        store(keys + at, fma(x, cosine, -(y * sine)));
        store(keys + at + partner, fma(y, cosine, x * sine));
      }
    }
    for (int at = 2 * pairs * kBlockPositions; at < dim_ * kBlockPositions; at += kLanes)
      store(keys + at, load_halves(halves + at));
  }

  // Fills `values`, [position, dim], with each basis value plus its residual.
  void add_values(const Nibbles* codes, const float* scales, const Lookahead& lookahead,
                  float* values) const {
    const int dim = dim_;
    for (int slot = 0; slot < kBlockPositions; slot += 2, codes += dim) {
      for (int at = slot / 2 * dim; at < (slot / 2 + 1) * dim; at += kCacheLine)
        lookahead.fetch(at / kCacheLine);
      ISOTONE_UNROLL
      for (int part = 0; part < 2; ++part, values += dim) {
        const uint16_t* basis = rows_[slot + part] + dim;
        const Floats scale = splat(scales[slot + part]);
        for (int i = 0; i < dim; i += kLanes)
          store(values + i, fma(load_elements(codes + i, part), scale, load_halves(basis + i)));
      }
    }
  }

 private:
  const BasisJob& job_;
  int dim_;
  const float* factors_;
  const uint16_t* rows_[kBlockPositions];
};

}  // namespace
}  // namespace isotone::cpu
