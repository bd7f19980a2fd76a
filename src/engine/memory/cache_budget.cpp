#include "engine/memory/cache_budget.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "program/kv_layout.h"

namespace isotone {
namespace {

constexpr int kLeastStates = 32;
constexpr int kStatesWhenShort = 4;
// However short the context, so many positions are worth keeping.
constexpr int64_t kLeastKept = 1 << 15;
constexpr int64_t kLeastKeptOnGpu = 1 << 17;

// How many things of `size` bytes fit in `bytes`, within these limits. `least` wins.
int fitting(int64_t bytes, int64_t size, int64_t least, int64_t most) {
  return static_cast<int>(std::max(least, size == 0 ? most : std::min(most, bytes / size)));
}

}  // namespace

CacheBudget::CacheBudget(const Program& program, const KvStore& store, const Capacity& capacity,
                         const Settings& settings, const CacheRoom& room)
    : capacity_(capacity),
      settings_(settings),
      room_(room),
      window_(pool_window(program.cache_layers, store, capacity.context)),
      has_state_(!program.state_layers.empty()) {}

void CacheBudget::size_pools(SchedulerOptions& schedule) const {
  if (capacity_.pooled) {
    schedule.pages =
        divide_up(std::max(schedule.chunk, capacity_.context), kBlockPositions) + capacity_.sequences;
    schedule.state = {.slots = capacity_.sequences};
    return;
  }
  lay_out_pages(schedule);
  schedule.state = choose_state_shape(schedule);
}

// Memory is touched only as pages are used, so what matters most is how many stay in use for nobody.
void CacheBudget::lay_out_pages(SchedulerOptions& schedule) const {
  const bool contiguous = settings_.kv_layout == "contiguous";
  const int page_positions = contiguous ? capacity_.context : settings_.page_size;
  const int context_pages = divide_up(capacity_.context, page_positions);
  schedule.blocks_per_page = divide_up(page_positions, kBlockPositions);
  schedule.pages = context_pages * capacity_.sequences;
  if (!capacity_.shared) return;
  const int64_t spare = room_.spare_bytes;
  const int64_t page_bytes = room_.parts.block * schedule.blocks_per_page;
  // A GPU's memory is for nothing else, but the other pools have their shares, and a tenth is left over.
  const int64_t others = (window_ > 0 ? spare / 4 : 0) + (has_state_ ? spare / 8 : 0);
  const auto pages_in = [&](int64_t bytes, int64_t wanted) {
    return fitting(bytes + context_pages * page_bytes, page_bytes, context_pages, wanted);
  };
  if (settings_.cache_positions) {
    schedule.pages = pages_in(spare - others, divide_up(*settings_.cache_positions, page_positions));
  } else if (!contiguous) {
    const int64_t kept =
        std::max(room_.on_gpu ? kLeastKeptOnGpu : kLeastKept, int64_t{2} * capacity_.context);
    schedule.kept_pages = pages_in(room_.on_gpu ? spare : spare / 4, kept / page_positions);
    const int64_t wanted = int64_t{context_pages} * settings_.max_sequences + schedule.kept_pages;
    schedule.pages = pages_in(room_.on_gpu ? spare - others - spare / 10 : spare / 2,
                              std::min<int64_t>(wanted, kMaxContext / page_positions));
  }
}

StateShape CacheBudget::choose_state_shape(const SchedulerOptions& schedule) const {
  const int sequences = capacity_.shared ? settings_.max_sequences : capacity_.sequences;
  const int64_t states = std::max(kLeastStates, 2 * sequences);
  // The pools of a shared cache fill up with snapshots, so they must fit in memory.
  const int64_t least = capacity_.shared ? kStatesWhenShort : states;
  StateShape shape{.window = window_};
  if (has_state_) shape.slots = fitting(room_.spare_bytes / 8, room_.parts.slot, least, states);
  if (window_ == 0) return shape;
  // Both ends of a window and of a step may lie inside blocks.
  const int64_t window_blocks = divide_up(window_, kBlockPositions) + 2;
  // A snapshot's last block is the only one that a sequence holds twice.
  const int64_t all_blocks = int64_t{schedule.pages} * schedule.blocks_per_page + states;
  const auto blocks_for = [&](int64_t windows) {
    return std::min(all_blocks, windows * window_blocks + divide_up(schedule.chunk, kBlockPositions));
  };
  shape.window_blocks =
      fitting(room_.spare_bytes / 4, room_.parts.window_block, blocks_for(least), blocks_for(states));
  return shape;
}

}  // namespace isotone
