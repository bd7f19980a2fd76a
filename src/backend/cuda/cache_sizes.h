// Where each cache layer lies in the blocks of its pools. Nothing here needs the CUDA runtime.
#pragma once

#include <vector>

#include "backend/cuda/kernels/coded_arguments.h"
#include "program/executor.h"
#include "program/kv_layout.h"

namespace isotone::cuda {

// Without what each step has: its lists of blocks and of basis rows.
struct LayerPlace {
  LayerStorage storage;
  CacheView view;   // of its floats or codes
  CodedView coded;  // without the basis keys' rotary encoding

  bool is_coded() const { return storage.kind != KvStore::Kind::floats; }
};

struct CacheLayout {
  std::vector<LayerPlace> layers;
  int64_t block_bytes = 0;
  int64_t window_block_bytes = 0;
  int64_t basis_row_bytes = 0;

  CacheLayout(const Program& program, const ExecutorOptions& options);

  // An ordinary block with what it may own: a basis row for each position, and their index.
  int64_t whole_block_bytes() const;
};

struct StateSize {
  int layer = 0;
  int64_t bytes = 0;
};

// The parts of a slot of recurrent state, in the order in which they lie.
std::vector<StateSize> list_states(const Program& program);

// The f16 columns of a row of scratch in which attention of this width has its heads padded for codes.
int padded_heads_columns(const CacheLayer& layer, int width, const ExecutorOptions& options);

}  // namespace isotone::cuda
