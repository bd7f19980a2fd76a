#include "engine/cache_state.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "program/kv_layout.h"
#include "system/resources.h"

namespace isotone {
namespace {

constexpr int kLeastStates = 32;
constexpr int kStatesWhenShort = 4;
// However short the context, so many positions are worth keeping.
constexpr int64_t kLeastKept = 1 << 15;
constexpr int64_t kLeastKeptOnGpu = 1 << 17;
// What a GPU has free is known only once it has the weights. It then limits the pages itself.
constexpr int64_t kAssumedGpuBytes = int64_t{16} << 30;

// How many things of `size` bytes fit in `bytes`, within these limits. `least` wins.
int fitting(int64_t bytes, int64_t size, int64_t least, int64_t most) {
  return static_cast<int>(std::max(least, size == 0 ? most : std::min(most, bytes / size)));
}

}  // namespace

CacheBudget::CacheBudget(const Program& program, const KvStore& store, const Capacity& capacity,
                         const Settings& settings, bool on_gpu)
    : capacity_(capacity), settings_(settings), on_gpu_(on_gpu) {
  spare_bytes_ = on_gpu ? kAssumedGpuBytes : available_memory_bytes();
  for (const Weight& weight : program.weights) spare_bytes_ -= on_gpu ? 0 : weight.matrix.bytes();
  window_ = pool_window(program.cache_layers, store, capacity.context);
  const DType type = settings.kv_type == "f32" ? DType::f32 : DType::f16;
  const KvBytes bytes = kv_bytes(program.cache_layers, store, type, window_ > 0);
  position_bytes_ = bytes.position + bytes.basis_row;
  window_position_bytes_ = bytes.window_position;
  for (const StateLayer& layer : program.state_layers) slot_bytes_ += byte_size(DType::f32, layer.floats);
}

// Memory is touched only as pages are used, so what matters most is how many stay in use for nobody.
void CacheBudget::lay_out_pages(SchedulerOptions& schedule) const {
  const bool contiguous = settings_.kv_layout == "contiguous";
  const int page_positions = contiguous ? capacity_.context : settings_.page_size;
  const int context_pages = divide_up(capacity_.context, page_positions);
  schedule.blocks_per_page = divide_up(page_positions, kBlockPositions);
  schedule.pages = context_pages * capacity_.sequences;
  if (!capacity_.shared) return;
  if (settings_.cache_positions) {
    schedule.pages = std::max(context_pages, divide_up(*settings_.cache_positions, page_positions));
  } else if (!contiguous) {
    const int64_t page_bytes = on_gpu_ ? 0 : position_bytes_ * page_positions;
    const int64_t kept = std::max(on_gpu_ ? kLeastKeptOnGpu : kLeastKept, int64_t{2} * capacity_.context);
    schedule.kept_pages = fitting(spare_bytes_ / 4, page_bytes, 0, kept / page_positions);
    const int64_t wanted = int64_t{context_pages} * settings_.max_sequences + schedule.kept_pages;
    schedule.pages = fitting(spare_bytes_ / 2, page_bytes, context_pages,
                             std::min<int64_t>(wanted, kMaxContext / page_positions));
  }
}

StateShape CacheBudget::choose_state_shape(const SchedulerOptions& schedule) const {
  const int sequences = capacity_.shared ? settings_.max_sequences : capacity_.sequences;
  const int64_t states = std::max(kLeastStates, 2 * sequences);
  // The pools of a shared cache fill up with snapshots, so they must fit in memory.
  const int64_t least = capacity_.shared ? kStatesWhenShort : states;
  StateShape shape{.window = window_};
  if (slot_bytes_ > 0) shape.slots = fitting(spare_bytes_ / 8, slot_bytes_, least, states);
  if (window_ == 0) return shape;
  // Both ends of a window and of a step may lie inside blocks.
  const int64_t window_blocks = divide_up(window_, kBlockPositions) + 2;
  // A snapshot's last block is the only one that a sequence holds twice.
  const int64_t all_blocks = int64_t{schedule.pages} * schedule.blocks_per_page + states;
  const auto blocks_for = [&](int64_t windows) {
    return std::min(all_blocks, windows * window_blocks + divide_up(schedule.chunk, kBlockPositions));
  };
  shape.window_blocks = fitting(spare_bytes_ / 4, window_position_bytes_ * kBlockPositions, blocks_for(least),
                                blocks_for(states));
  return shape;
}

void make_copies(Executor& executor, const Plan& plan) {
  for (const BlockCopy& copy : plan.copies) executor.copy_block(copy.from, copy.to);
  for (const BlockCopy& copy : plan.state_copies.window_blocks)
    executor.copy_window_block(copy.from, copy.to);
  for (const BlockCopy& copy : plan.state_copies.slots) executor.copy_state(copy.from, copy.to);
}

}  // namespace isotone
