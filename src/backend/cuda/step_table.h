// A step as kernels read it: one table in GPU memory, written by one copy. Where each part lies
// depends only on the step's shape, so a captured graph serves every step of that shape.
#pragma once

#include <compare>
#include <span>
#include <vector>

#include "backend/cuda/adapters.h"
#include "backend/cuda/cache.h"
#include "backend/cuda/cuda.h"

namespace isotone::cuda {

// What a plan's kernels need in the table.
struct StepNeeds {
  int query_group = 0;       // the most query heads for a KV head in flash attention; 0 if it is not used
  int wide_query_group = 0;  // the same among the heads that are too wide for a large task
  bool sequences = false;    // and the rows' origins
  bool looks_ahead = false;  // some attention is not causal
  bool tasks_within_blocks = false;  // what a query reads depends on its block
};

// All that decides which kernels a step launches, and with what.
struct StepShape {
  int rows = 0;
  int outputs = 0;
  bool has_small_tasks = false;
  bool has_partials = false;
  bool has_whole_rows = false;  // whose attention is not split up
  bool has_large_tasks = false;
  bool samples = false;
  bool has_inputs = false;
  int sequences = 0;   // if they are listed
  int block_room = 0;  // for the list of blocks, if that of the window pool's follows it
  AdapterShape adapters;

  auto operator<=>(const StepShape&) const = default;
};

// Pointers into the table in GPU memory.
struct StepView {
  StepShape shape;
  int partial_rows = 0;  // of attention results that wait to be folded
  Status* status = nullptr;
  const TaskList* small_tasks = nullptr;
  const TaskList* large_tasks = nullptr;
  const TaskList* wide_tasks = nullptr;  // the large tasks' rows, in small tasks
  const RowPlace* places = nullptr;
  const RowOrigin* origins = nullptr;
  const SequencePlace* sequences = nullptr;
  const int32_t* output_rows = nullptr;
  const DrawOrder* orders = nullptr;
  std::byte* const* blocks = nullptr;
  std::byte* const* window_blocks = nullptr;
  const BasisList* basis = nullptr;  // for a basis store
  const AdapterTile* adapter_tiles = nullptr;
  const StackEntry* stack_entries = nullptr;
  Adapters* adapters = nullptr;  // on the host
};

// The draws of one step out of those that submit() queues.
struct StepDraws {
  std::span<const Draw> draws;
  int ahead = 0;  // steps queued before this one
  DrawResult* results = nullptr;
};

class StepTable {
 public:
  StepTable(Device& device, Cache& cache, const StepNeeds& needs);

  // Starts the copy from `staging`, which must stay as it is until the step has run.
  StepView write(const Step& step, const StepDraws& draws, PinnedBuffer& staging);

 private:
  void list_rows_and_blocks(const Step& step);
  void list_sequence(const Step& step, const StepSequence& sequence);
  void list_tasks(const StepSequence& sequence, int first_block);
  void list_basis_rows(const Step& step);
  void list_orders(const StepDraws& draws);

  Device& device_;
  Cache& cache_;
  StepNeeds needs_;
  Buffer table_;
  Adapters adapters_;
  std::vector<RowPlace> places_;
  std::vector<RowOrigin> origins_;
  std::vector<SequencePlace> sequences_;
  std::vector<float*> saved_states_;
  std::vector<std::byte*> blocks_;
  std::vector<std::byte*> window_blocks_;
  std::vector<AttentionTask> small_tasks_;
  std::vector<AttentionTask> large_tasks_;
  std::vector<AttentionTask> wide_tasks_;
  int partial_rows_ = 0;
  std::vector<std::byte*> basis_rows_;
  std::vector<int32_t> basis_firsts_;
  std::vector<DrawOrder> orders_;
  std::vector<int32_t> ids_;  // each order's penalised tokens, then its stop tokens
};

// The token that step `ahead` of a submit() draws for `output`, as RowPlace::token writes it.
constexpr int32_t future_token(int ahead, int output, int outputs) { return -1 - (ahead * outputs + output); }

}  // namespace isotone::cuda
