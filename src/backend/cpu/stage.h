// A stage runs one operation, or a few that share an input, by sharing kernel calls among threads.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/cpu/adapters.h"
#include "backend/cpu/buffer.h"
#include "backend/cpu/kv_cache.h"
#include "backend/cpu/weights.h"
#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "program/executor.h"

namespace isotone::cpu {

class ExpertFeed;

// A row's place in its sequence.
struct RowPlace {
  int position = 0;
  const StepSequence* sequence = nullptr;
};

// What stages share. They keep a reference to it, and state their needs in it when they are made.
struct Machine {
  Machine(Program source, const ExecutorOptions& settings, const KernelSet& set, bool dry = false);

  Program program;
  ExecutorOptions options;
  const KernelSet& kernels;
  ThreadPool pool;
  Weights weights;
  KvCache cache;
  std::vector<Buffer> buffers;  // by ValueId

  // Each worker's own memory, 64-byte aligned.
  int64_t scratch_floats = 0;
  float* scratch_memory = nullptr;
  void want_scratch(int64_t floats);
  float* scratch(int worker) const { return scratch_memory + worker * scratch_floats; }

  // Memory that all workers see, which lasts for one stage.
  int64_t shared_bytes = 0;
  std::byte* shared = nullptr;
  void want_shared(int64_t bytes) { shared_bytes = std::max(shared_bytes, bytes); }

  // Recurrent state. want_state() gives the place of its floats within every slot.
  int64_t state_floats = 0;
  Pages state_memory;
  int64_t want_state(int64_t floats);
  float* state(int32_t slot) const {
    return reinterpret_cast<float*>(state_memory.data()) + slot * state_floats;
  }

  // The kernel for one of an operation's matrices, and its name.
  ProductKernel product_kernel(const Operation& operation, WeightId weight) const;
  std::string describe(const Operation& operation, WeightId weight) const;

  // Asks for a value as f32; null for kNone.
  const Buffer* want_floats(ValueId value);

  Step step;
  Adapters adapters;
  std::vector<RowPlace> places;               // by row
  std::vector<std::vector<float>> rotations;  // for each rotary: [row, cosines then sines]
  std::vector<float> segment_states;          // attention results that wait to be folded
  std::vector<std::vector<int64_t>> expert_counts;
  std::shared_ptr<ExpertFeed> expert_feed;  // null if all experts are resident
};

// Calls body(row, worker). A decode step's few rows stay on this thread, which saves a barrier.
template <class Body>
void for_each_row(Machine& machine, int rows, const Body& body) {
  const int band = std::clamp(divide_up(rows, machine.pool.size()), 4, 32);
  machine.pool.run(divide_up(rows, band), [&](int task, int worker) {
    for (int row = task * band; row < std::min(rows, (task + 1) * band); ++row) body(row, worker);
  });
}

// Encodes a value that was written as floats only.
void commit_rows(Machine& machine, const Buffer& buffer);

struct Stage {
  std::function<void()> run;
  std::string detail;  // what sets its kernel apart, such as the weights' type
};

// `operations` are Matmuls of one input, or one GatedMatmul.
Stage make_product_stage(Machine& machine, std::span<const Operation> operations);
Stage make_experts_stage(Machine& machine, const Operation& operation);
Stage make_coded_store_stage(Machine& machine, const StoreKv& op);
Stage make_stage(Machine& machine, const Convolve& op);
Stage make_stage(Machine& machine, const DeltaNet& op);
Stage make_stage(Machine& machine, const Scale& op);
Stage make_stage(Machine& machine, const Cast& op);
Stage make_stage(Machine& machine, const Slice& op);
Stage make_stage(Machine& machine, const Attention& op);
Stage make_stage(Machine& machine, const StoreKv& op);
Stage make_stage(Machine& machine, const Embed& op);
Stage make_stage(Machine& machine, const Norm& op);
Stage make_stage(Machine& machine, const Activate& op);
Stage make_stage(Machine& machine, const Add& op);
Stage make_stage(Machine& machine, const Rope& op);
Stage make_stage(Machine& machine, const SelectOutputs& op);

// Fills machine.rotations for the step's rows.
void prepare_rotations(Machine& machine);

}  // namespace isotone::cpu
