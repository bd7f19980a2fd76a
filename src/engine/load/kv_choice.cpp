#include "engine/load/kv_choice.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "program/kv_layout.h"

namespace isotone {
namespace {

using Kind = KvStore::Kind;

// How many hot blocks a sequence that fills the context may hold, and still be no larger than in f16.
int64_t affordable_ring(const Program& program, const KvStore& store, int context) {
  const int window = pool_window(program.cache_layers, {}, context);
  const KvBytes plain = kv_bytes(program.cache_layers, {}, DType::f16, window > 0);
  const KvBytes tiered = kv_bytes(program.cache_layers, store, DType::f16, /*has_window_pool=*/true);
  const int64_t saved = (plain.position - tiered.position) * context + plain.window_position * window;
  return saved / std::max<int64_t>(1, tiered.window_position * kBlockPositions);
}

// Those that are left for a step's own rows. Both ends of a window and of a step may lie inside blocks.
int64_t affordable_step(const Program& program, const KvStore& store, int context) {
  return affordable_ring(program, store, context) - divide_up(store.ring_window(), kBlockPositions) - 2;
}

}  // namespace

KvStore read_kv_store(const Settings& settings) {
  std::string name = settings.kv_type;
  std::string source = "kvcache.kvDtype " + name;
  const auto ask = [&](const std::string& wanted, const std::string& by) {
    if (name != "f16" && name != wanted)
      fail_usage("{} and {} ask for different stores; drop one", source, by);
    name = wanted;
    source = by;
  };
  if (settings.kv_layout == "tiered") ask("tiered", "kvcache.layout tiered");
  if (settings.kv_layout == "bdpa") ask("basis", "kvcache.layout bdpa");
  if (settings.tiering_mode != "off") ask("tiered", "kvcache.tiering.mode " + settings.tiering_mode);
  if (name == "q8" || name == "q4") return {.kind = Kind::quantised, .bits = name == "q8" ? 8 : 4};
  if (name == "basis") return {.kind = Kind::basis, .bits = 4};
  if (name != "tiered") return {};
  return {.kind = Kind::tiered,
          .bits = settings.tiering_mode == "int4" ? 4 : 8,
          .hot_window = settings.hot_window};
}

KvStore choose_kv_store(const Program& program, int context, const Settings& settings, const Warn& warn) {
  const KvStore store = read_kv_store(settings);
  if (store.kind != Kind::tiered || affordable_step(program, store, context) > 0) return store;
  warn(
      fmt::format("with this model, a context of {} and a hot window of {}, a tiered store would be larger "
                  "than f16; using f16",
                  context, store.hot_window));
  return {};
}

int limit_chunk(const Program& program, const KvStore& store, int context, int chunk) {
  if (store.kind != Kind::tiered) return chunk;
  const int64_t blocks = std::max<int64_t>(1, affordable_step(program, store, context));
  return static_cast<int>(std::min<int64_t>(chunk, blocks * kBlockPositions));
}

void limit_ring(const Program& program, const KvStore& store, int context, SchedulerOptions& schedule) {
  if (store.kind != Kind::tiered) return;
  const int64_t positions = int64_t{schedule.pages} * schedule.blocks_per_page * kBlockPositions;
  const int64_t affordable = affordable_ring(program, store, context) * positions / context;
  const int one_step =
      divide_up(store.ring_window(), kBlockPositions) + 2 + divide_up(schedule.chunk, kBlockPositions);
  schedule.kept_window_share =
      static_cast<double>(affordable_ring(program, store, context)) * kBlockPositions / context;
  int& blocks = schedule.state.window_blocks;
  blocks = static_cast<int>(std::min<int64_t>(blocks, std::max<int64_t>(affordable, one_step)));
}

}  // namespace isotone
