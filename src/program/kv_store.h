// The ways in which keys and values can be stored. kv_codec.h has their arithmetic, and kv_layout.h
// their pools and sizes.
//
// quantised  A head's key and its value are each spread by a Hadamard transform, and kept as codes with
//            one f32 scale. Attention spreads its queries likewise, and its output back.
// tiered     Every position is kept so, and the recent ones also as spread f16, in the window pool.
//            A query reads that form of the keys at most hot_blocks() blocks before its own.
// basis      Each distinct token of a sequence has a basis row: the f16 key, turned back to position 0, and
//            the spread f16 value of its first occurrence. Each position keeps what it differs by, in 4 bits.
#pragma once

#include "program/step.h"

namespace isotone {

struct KvStore {
  enum class Kind { floats, quantised, tiered, basis };
  Kind kind = Kind::floats;  // the floats are of ExecutorOptions::kv_type, which is f16 for the rest
  int bits = 8;              // of a code: 8 or 4
  int hot_window = 1024;     // a tiered store's queries read at least so many positions as f16

  int hot_blocks() const { return (hot_window + kBlockPositions - 1) / kBlockPositions; }
  // The window of a pool that holds just those blocks.
  int ring_window() const { return hot_blocks() * kBlockPositions + 1; }
};

}  // namespace isotone
