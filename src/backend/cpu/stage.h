// A stage runs one operation, or a few that share an input, by sharing kernel calls among threads.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "backend/cpu/buffer.h"
#include "backend/cpu/kv_cache.h"
#include "backend/cpu/weights.h"
#include "base/thread_pool.h"
#include "program/executor.h"

namespace isotone::cpu {

// A row's place in its sequence.
struct RowPlace {
  int position = 0;
  int32_t block = 0;
};

// What stages share. They keep a reference to it, and state their needs in it when they are made.
struct Machine {
  Machine(Program source, const ExecutorOptions& settings, const KernelSet& set);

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

  // Asks for a value as f32; null for kNone.
  const Buffer* want_floats(ValueId value);

  Step step;
  std::vector<RowPlace> places;               // by row
  std::vector<std::vector<float>> rotations;  // for each rotary: [row, cosines then sines]
  std::vector<float> segment_states;          // attention results that wait to be folded
};

struct Stage {
  std::function<void()> run;
  std::string detail;  // what sets its kernel apart, such as the weights' type
};

// `operations` are Matmuls of one input, or one GatedMatmul.
Stage make_product_stage(Machine& machine, std::span<const Operation> operations);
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
