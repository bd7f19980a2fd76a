#include "backend/cpu/footprint.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/cpu.h"
#include "backend/cpu/executor.h"
#include "backend/cpu/weight_sizes.h"
#include "base/arithmetic.h"

namespace isotone {
namespace {

using cpu::Compiled;

// The arena has room for every row to be an output, but only what is touched becomes resident.
int64_t touched_bytes(const Compiled& compiled, int64_t rows, int64_t outputs) {
  constexpr int64_t kHugePage = 2 << 20;
  std::vector<std::pair<int64_t, int64_t>> spans;
  int64_t size = 0;
  for (const Compiled::Form& form : compiled.forms) {
    const int64_t end = form.offset + form.row_bytes * (form.rows == Rows::tokens ? rows : outputs);
    spans.emplace_back(form.offset / kHugePage * kHugePage, round_up(end, kHugePage));
    size = std::max(size, form.offset + form.row_bytes * rows);
  }
  std::sort(spans.begin(), spans.end());
  int64_t bytes = 0;
  int64_t reached = 0;
  for (const auto& [begin, end] : spans) {
    bytes += std::max<int64_t>(0, end - std::max(begin, reached));
    reached = std::max(reached, end);
  }
  // What follows the forms begins inside a huge page of theirs.
  return std::min(size, bytes + kHugePage);
}

// A step with too few rows to share out by head keeps a state for each query and segment. Growing that list
// holds the old one and the new together.
int64_t segment_state_bytes(const Program& program, const ExecutorOptions& options, int context) {
  constexpr int64_t kQueriesPerThread = 8 * 96;  // attention_stage.cpp's kTasksPerThread * kTaskQueries
  int64_t most = 0;
  for (const Operation& operation : program.operations) {
    const auto* attention = std::get_if<Attention>(&operation.action);
    if (attention == nullptr) continue;
    const int head_dim = program.cache_layers[attention->cache_layer].head_dim;
    const int64_t heads = program.values[attention->output].width / head_dim;
    const int64_t queries = std::min(heads * options.max_rows, kQueriesPerThread * options.threads);
    most = std::max(most, queries * (round_up(head_dim, 16) + cpu::kStateTail));
  }
  return context <= kSegmentPositions
             ? 0
             : byte_size(DType::f32, 2 * most * divide_up(context, kSegmentPositions));
}

// The rotary factors of each row, and each layer's choices of experts.
int64_t list_bytes(const Program& program, int64_t rows) {
  constexpr int64_t kChoiceBytes = 32;
  int64_t bytes = 0;
  for (const Rotary& rotary : program.rotaries)
    bytes += byte_size(DType::f32, 4 * std::ssize(rotary.frequencies));
  for (const Operation& operation : program.operations) {
    if (const auto* experts = std::get_if<Experts>(&operation.action))
      bytes += kChoiceBytes * experts->routing.active;
  }
  return bytes * rows;
}

}  // namespace

CpuFootprint cpu_footprint(const Program& program, const ExecutorOptions& options, const StepLimits& limits) {
  // A kernel set that this processor lacks is refused or replaced later.
  const std::vector<std::string> sets = usable_cpu_kernel_sets();
  const auto usable = [&](const std::string& name) { return std::count(sets.begin(), sets.end(), name) > 0; };
  Program copy = program;
  for (Operation& operation : copy.operations) {
    if (!usable(operation.kernel_set)) operation.kernel_set.clear();
  }
  ExecutorOptions small = options;
  small.threads = small.cache_blocks = small.state_slots = 1;
  small.window_blocks = std::min(options.window_blocks, 1);
  small.placement = {};
  const Compiled compiled =
      cpu::compile_dry(std::move(copy), small,
                       cpu::find_kernel_set(usable(options.kernel_set) ? options.kernel_set : sets[0]));

  const cpu::WeightFootprint weights = cpu::weight_footprint(program, options);
  const int64_t arena = touched_bytes(compiled, options.max_rows, std::min(options.max_rows, limits.outputs));
  const int64_t states = segment_state_bytes(program, options, limits.context);
  CpuFootprint result{
      .footprint = weights.footprint,
      .rarely_used = weights.loading + states + arena - touched_bytes(compiled, options.max_rows, 1),
      .block_bytes = compiled.block_bytes,
      .window_block_bytes = compiled.window_block_bytes,
      .slot_bytes = compiled.slot_bytes};
  result.footprint.fixed += arena + compiled.shared_bytes + options.threads * compiled.worker_bytes + states +
                            list_bytes(program, options.max_rows);
  return result;
}

}  // namespace isotone
