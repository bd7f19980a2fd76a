#include "engine/memory/layout.h"

#include <algorithm>

#include "backend/cpu/footprint.h"
#include "base/arithmetic.h"
#include "engine/disk/identity.h"
#include "engine/load/device.h"
#include "engine/load/gpu_layers.h"
#include "engine/load/kv_choice.h"
#include "engine/load/loading.h"
#include "model/embedding_settings.h"

namespace isotone {
namespace {

constexpr int kGpuChunk = 2048;
constexpr int kGpuMixedChunk = 1024;
// Of the lists of tokens and pages, for each position in the cache.
constexpr int64_t kListBytes = 32;

// About a quarter of a second's work, but enough rows for the kernels to run near their best.
int choose_mixed_chunk(const Program& program, int threads) {
  constexpr int64_t kThreadOperations = 25'000'000'000;
  constexpr int64_t kUnit = 16;
  const int32_t token = 0;
  const StepSequence sequence{.rows = 1};
  int64_t operations = 1;
  for (const Operation& operation : program.operations) {
    operations += count_work(program, operation.action, {{&token, 1}, {&sequence, 1}}, DType::f16).operations;
  }
  const int64_t rows = round_up(threads * kThreadOperations / operations, kUnit);
  return static_cast<int>(std::clamp<int64_t>(rows, 2 * kUnit, kMaxContext));
}

SchedulerOptions size_steps(const Demand& demand, int context, int chunk) {
  const Capacity& capacity = demand.capacity;
  const Settings& settings = demand.settings;
  SchedulerOptions schedule{.chunk = limit_chunk(demand.program, demand.store, capacity.context, chunk)};
  if (capacity.shared) {
    schedule.max_sequences = settings.max_sequences;
    schedule.mixed_chunk = settings.mixed_chunk.value_or(
        demand.on_gpu && !demand.split ? kGpuMixedChunk : choose_mixed_chunk(demand.program, demand.threads));
  }
  schedule.max_outputs =
      std::max(schedule.max_outputs, capacity.shared ? settings.max_sequences : capacity.sequences);
  // A model that looks ahead takes a whole text in one step, whatever the chunk.
  if (capacity.pooled) schedule.max_outputs = is_causal(demand.program) ? chunk : std::max(chunk, context);
  return schedule;
}

ExecutorOptions executor_options(const Demand& demand, const SchedulerOptions& schedule) {
  const Settings& settings = demand.settings;
  return {.threads = demand.threads,
          .max_rows = demand.capacity.pooled ? schedule.max_outputs : schedule.max_rows(),
          .cache_blocks = schedule.pages * schedule.blocks_per_page,
          .kv_type = settings.kv_type == "f32" ? DType::f32 : DType::f16,
          .f32_activations = settings.activation_type == "f32" || settings.quantize == "f32",
          .kernel_set = settings.kernel_path,
          .window_blocks = schedule.state.window_blocks,
          .state_slots = std::max(schedule.state.slots, 1),
          .kv_store = demand.store,
          .placement = {.head_chunk_rows = settings.head_chunk_rows.value_or(0)}};
}

// Code that has yet to run, threads' stacks, the compiled program, the sampler, a grammar's tree of tokens
// and its masks, and the tokens of every sequence in the cache.
MemoryUse bookkeeping(const Demand& demand, int64_t positions) {
  const Program& program = demand.program;
  const int64_t vocabulary = demand.capacity.pooled ? 0 : program.values[program.result].width;
  const int64_t certain =
      2 * kMebibyte + demand.threads * (kMebibyte / 16) + std::ssize(program.weights) * 256 + vocabulary * 8;
  return {.name = "bookkeeping",
          .bytes = certain + 6 * kMebibyte + vocabulary * 96 + positions * kListBytes,
          .lone_bytes = certain};
}

}  // namespace

int wanted_chunk(const Demand& demand) {
  return demand.settings.chunk.value_or(
      demand.on_gpu && !demand.split && !demand.capacity.pooled ? kGpuChunk : SchedulerOptions().chunk);
}

GpuOptions gpu_options_for(const Demand& demand, const SchedulerOptions& schedule) {
  GpuOptions options = gpu_options_of(demand.settings);
  options.max_outputs = schedule.max_outputs;
  options.max_draws = demand.capacity.pooled ? 0 : schedule.max_outputs;
  if (demand.settings.gpu_memory && !demand.capacity.counted)
    options.memory_limit = demand.settings.gpu_memory->bytes;
  return options;
}

Layout::Layout(const Demand& demand, int context, int chunk)
    : demand_(demand), context_(context), schedule_(size_steps(demand, context, chunk)) {
  // Until the backend has said, no part is free.
  parts_ = {1, 1, 1};
  size_pools(0);
  const ExecutorOptions least = options();
  if (demand.on_gpu) {
    const Program& program = demand.split ? demand.split->back : demand.program;
    if (demand.split) size_cpu_layers(least);
    parts_ = {.block = cuda_part_bytes(program, least, CachePart::block),
              .window_block = cuda_part_bytes(program, least, CachePart::window_block),
              .slot = cuda_part_bytes(program, least, CachePart::state)};
    footprint_ = cuda_footprint(program, least, gpu_options_for(demand, schedule_), demand.multiprocessors);
    rare_scratch_ = cuda_rarely_used(program, gpu_options_for(demand, schedule_));
    return;
  }
  const CpuFootprint cpu =
      cpu_footprint(demand.program, least, {.context = context, .outputs = schedule_.max_outputs});
  footprint_ = cpu.footprint;
  rare_scratch_ = cpu.rarely_used;
  parts_ = {.block = cpu.block_bytes, .window_block = cpu.window_block_bytes, .slot = cpu.slot_bytes};
}

void Layout::size_cpu_layers(const ExecutorOptions& options) {
  const Program& program = demand_.split->front;
  const CpuFootprint cpu =
      cpu_footprint(program, cpu_part_options(options), {.context = context_, .outputs = options.max_rows});
  const Footprint& all = cpu.footprint;
  const int64_t passed = options.max_rows * byte_size(DType::f32, program.values[program.result].width);
  cpu_layer_bytes_ = all.fixed + all.matrices + all.embedding + all.head + all.experts + passed;
  cpu_layer_parts_ = {
      .block = cpu.block_bytes, .window_block = cpu.window_block_bytes, .slot = cpu.slot_bytes};
}

void Layout::size_pools(int64_t spare_bytes) {
  PartBytes parts = parts_;
  for (const Tenant& tenant : demand_.capacity.tenants) {
    if (tenant.on_device || !demand_.on_gpu) parts.block += tenant.position_bytes * kBlockPositions;
  }
  // If every layer has a window a page holds no keys, but it is not free.
  parts.block = std::max(parts.block, kListBytes * kBlockPositions);
  Capacity capacity = demand_.capacity;
  capacity.context = context_;
  const CacheBudget budget(demand_.program, demand_.store, capacity, demand_.settings,
                           {.spare_bytes = spare_bytes, .parts = parts, .on_gpu = demand_.on_gpu});
  budget.size_pools(schedule_);
  limit_ring(demand_.program, demand_.store, demand_.capacity.context, schedule_);
}

int64_t Layout::pool_bytes(int64_t part_bytes, int64_t count) const {
  return demand_.on_gpu ? cuda_pool_bytes(part_bytes, count)
                        : checked_multiply(part_bytes, count, "the cache");
}

void Layout::grow(int64_t bytes) { size_pools(bytes); }

ExecutorOptions Layout::options() const { return executor_options(demand_, schedule_); }

WeightPlacer Layout::placer() const {
  return {demand_.program, footprint_, demand_.settings, demand_.on_gpu};
}

std::vector<MemoryUse> Layout::uses() const {
  const Settings& settings = demand_.settings;
  const StateShape& state = schedule_.state;
  const int64_t blocks = int64_t{schedule_.pages} * schedule_.blocks_per_page;
  const int64_t context_blocks = divide_up(context_, kBlockPositions);
  // A lone request holds a window and a step, and a snapshot of its state beside the state itself.
  const int64_t lone_windows = std::min<int64_t>(
      {state.window_blocks, context_blocks, divide_up(2 * state.window + schedule_.chunk, kBlockPositions)});
  const int64_t row_bytes = byte_size(DType::f32, demand_.program.values[demand_.program.result].width);
  std::vector<MemoryUse> uses{
      {"keys and values", true,
       pool_bytes(parts_.block, blocks) + pool_bytes(parts_.window_block, state.window_blocks),
       context_blocks * parts_.block + lone_windows * parts_.window_block},
      {"recurrent state", true, pool_bytes(parts_.slot, state.slots), std::min(state.slots, 2) * parts_.slot},
      {"activations and scratch", true, footprint_.fixed, footprint_.fixed - rare_scratch_},
      {"staging for the GPU", false, footprint_.host, footprint_.host},
      {"results", false, schedule_.max_outputs * row_bytes,
       (demand_.capacity.pooled ? schedule_.max_outputs : 1) * row_bytes},
      bookkeeping(demand_, blocks * kBlockPositions)};
  if (demand_.split) {
    const PartBytes& cpu = cpu_layer_parts_;
    uses.push_back(
        {"the CPU's layers", false,
         cpu_layer_bytes_ + blocks * cpu.block + state.window_blocks * cpu.window_block +
             state.slots * cpu.slot,
         cpu_layer_bytes_ + context_blocks * cpu.block + lone_windows * cpu.window_block + 2 * cpu.slot});
  }
  if (demand_.capacity.shared && !settings.cache_directory.empty()) {
    // One batch is written while another is read, and each has its checksum taken through a mapping.
    const int64_t batch = std::max(kDiskBatchBytes, parts_.block + parts_.window_block) + parts_.slot;
    uses.push_back({"the disk cache's buffers", false, 3 * batch, batch});
  }
  for (const Tenant& tenant : demand_.capacity.tenants) {
    uses.push_back({tenant.name, tenant.on_device,
                    tenant.bytes + tenant.position_bytes * blocks * kBlockPositions,
                    tenant.bytes + tenant.position_bytes * context_});
  }
  if (settings.memory_reserve) uses.push_back({"reserve", false, settings.memory_reserve->bytes, 0});
  for (MemoryUse& use : uses) use.on_device = use.on_device && demand_.on_gpu;
  return uses;
}

int64_t Layout::device_bytes() const {
  int64_t bytes = 0;
  for (const MemoryUse& use : uses()) bytes += use.on_device == demand_.on_gpu ? use.bytes : 0;
  return bytes;
}

int64_t Layout::host_bytes() const {
  int64_t bytes = 0;
  for (const MemoryUse& use : uses()) bytes += use.on_device == demand_.on_gpu ? 0 : use.bytes;
  return bytes;
}

}  // namespace isotone
