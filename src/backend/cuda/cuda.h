// The CUDA backend. Beside what every executor does, it samples on the device, and can run several
// steps ahead of the host.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "program/executor.h"
#include "sampling/arithmetic.h"

namespace isotone {

struct GpuOptions {
  int token_limit = 0;  // if above zero, only lower ids are sampled
  bool graphs = true;
  bool keep_f32_matrices = false;
  bool keep_f32_tables = false;  // the embedding and the head
  float f16_threshold = 65500;   // a row with a larger magnitude is rescaled before it is narrowed
  int ring_steps = 4;            // the most steps that one submit() queues
  bool halts_at_stop = false;    // skip the queued steps once every sequence has met a stop token
  int max_outputs = 64;          // the most rows of a step's result that the footprint allows for
  int max_draws = 64;            // the same for the rows that submit() samples
  // If above zero, an allocation that would take the process beyond so many bytes of the GPU is an error.
  int64_t memory_limit = 0;
};

struct GpuMemory {
  std::string name;  // of the card
  int multiprocessors = 0;
  int64_t total = 0;
  int64_t available =
      0;  // what is free, and the context that a Footprint counts and this process has already
};

struct GpuStatistics {
  int64_t memory_bytes = 0;
  int64_t rescaled_rows = 0;
  int64_t submissions = 0;  // of kernels or of whole graphs
  int64_t waits = 0;
  double recording_seconds = 0;  // describing steps, and capturing and launching their kernels
  double waiting_seconds = 0;
};

// How to sample one output of a step.
struct Draw {
  sampling::Rule rule;
  std::span<const int32_t> history;  // the sequence's tokens so far
  uint32_t n = 0;                    // how many of them are new
  std::span<const int32_t> stop_ids;
};

struct Drawn {
  int32_t id = -1;  // -1 when no candidate was finite
  float logprob = 0;
  bool saw_nan = false;
};

class GpuExecutor : public Executor {
 public:
  // Queues `step` with a draw for each output, and then `steps` - 1 more, in which each sequence goes
  // on with the token just drawn for it. In that case every sequence has one output, its last row, and
  // blocks for all of the steps; its recurrent state passes through all that run, wanted or not. Forgets any
  // steps not yet collected.
  virtual void submit(const Step& step, std::span<const Draw> draws, int steps) = 0;

  // Waits for the next queued step and gives its tokens, valid until the next call. Throws as run() does.
  virtual std::span<const Drawn> collect() = 0;

  // The most steps that submit() takes: one where the host must bring weights to each.
  virtual int steps_ahead() const = 0;

  virtual GpuStatistics statistics() const = 0;
};

// Why no GPU can be used, or nothing if one can. Without a driver this returns at once.
std::string why_no_gpu();

// The kernel sets that the GPU can run, fastest first; none without a GPU.
std::vector<std::string> usable_cuda_kernel_sets();

inline std::vector<std::string> known_cuda_kernel_sets() { return {"hopper", "ampere"}; }

// Throws without a GPU.
GpuMemory query_gpu_memory();

// These five need no GPU, and work in a build without CUDA.
//
// All that the process takes of a card with so many multiprocessors, but for the cache's pools: the driver's
// context, graphs and the workspace of the largest step count as fixed. Of the placement it reads only
// head_chunk_rows.
Footprint cuda_footprint(const Program& program, const ExecutorOptions& options,
                         const GpuOptions& gpu_options = {}, int multiprocessors = 132);
// Of its fixed part, what a second model in the process does not take again.
int64_t cuda_shared_bytes(int multiprocessors);
// Of its fixed part, about what one request at a time leaves unused.
int64_t cuda_rarely_used(const Program& program, const GpuOptions& gpu_options);
// What Executor::part_bytes() will give.
int64_t cuda_part_bytes(const Program& program, const ExecutorOptions& options, CachePart part);
// What a pool of `count` such parts takes when it is full.
int64_t cuda_pool_bytes(int64_t part_bytes, int64_t count);

// Copies the weights to the GPU. Throws, with the sizes needed and free, when they do not fit.
std::unique_ptr<GpuExecutor> make_cuda_executor(Program program, const ExecutorOptions& options,
                                                const GpuOptions& gpu_options = {});

}  // namespace isotone
