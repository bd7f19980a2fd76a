#include "engine/cache_state.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace isotone {
namespace {

constexpr int kLeastStates = 32;

}  // namespace

StateShape choose_state_shape(const Program& program, const SchedulerOptions& schedule, int sequences) {
  const int states = std::max(kLeastStates, 2 * sequences);
  StateShape shape{.slots = program.state_layers.empty() ? 0 : states};
  int window = 0;
  for (const CacheLayer& layer : program.cache_layers) window = std::max(window, layer.window);
  const int64_t all_blocks = int64_t{schedule.pages} * schedule.blocks_per_page;
  // Both ends of a window and of a step may lie inside blocks.
  const int64_t window_blocks = divide_up<int64_t>(window, kBlockPositions) + 2;
  if (window == 0 || window >= all_blocks / sequences * kBlockPositions) return shape;
  shape.window = window;
  // A snapshot's last block is the only one that a sequence holds twice.
  shape.window_blocks = static_cast<int>(
      std::min(all_blocks + sequences, states * window_blocks + divide_up(schedule.chunk, kBlockPositions)));
  return shape;
}

void make_copies(Executor& executor, const Plan& plan) {
  for (const BlockCopy& copy : plan.copies) executor.copy_block(copy.from, copy.to);
  for (const BlockCopy& copy : plan.state_copies.window_blocks)
    executor.copy_window_block(copy.from, copy.to);
  for (const BlockCopy& copy : plan.state_copies.slots) executor.copy_state(copy.from, copy.to);
}

}  // namespace isotone
