#include "engine/memory/accountant.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "engine/load/gpu_layers.h"
#include "engine/memory/account.h"

namespace isotone {
namespace {

// The defaults are never lowered beyond these.
constexpr int kLeastContext = 512;
constexpr int kLeastChunk = 16;
// Up to here, a context is worth a quarter of the memory that weights could have had.
constexpr int kUsefulContext = 4096;
constexpr int64_t kBaseMargin = 2 * kMebibyte;

// The longest context that `fits`: `most`, or a multiple of `unit` above `least`, or failing that `least`.
template <class Fits>
int longest(int least, int most, int unit, const Fits& fits) {
  if (most <= least || fits(most)) return std::max(least, most);
  int low = least / unit;
  for (int high = divide_up(most, unit); high - low > 1;) {
    const int middle = low + (high - low) / 2;
    (fits(middle * unit) ? low : high) = middle;
  }
  return std::max(least, low * unit);
}

int64_t limit(const std::optional<ByteSize>& stated, int64_t free) {
  return stated ? std::min(stated->bytes, free) : free;
}

Division describe(const Layout& layout, int context, const PlacedWeights& weights) {
  Division division{.context = context,
                    .schedule = layout.schedule(),
                    .options = layout.options(),
                    .footprint = layout.footprint(),
                    .weights = weights};
  division.options.placement = weights.placement;
  return division;
}

}  // namespace

int64_t Division::host_bytes() const {
  int64_t bytes = 0;
  for (const MemoryUse& use : uses) bytes += use.on_device ? 0 : use.bytes;
  return bytes;
}

int64_t Division::gpu_bytes() const {
  int64_t bytes = 0;
  for (const MemoryUse& use : uses) bytes += use.on_device ? use.bytes : 0;
  return bytes;
}

int64_t Division::absent_weights() const {
  return footprint.matrices - weights.matrices + footprint.head - weights.head +
         std::max<int64_t>(0, footprint.experts - weights.experts);
}

Accountant::Accountant(const Demand& demand, const Room& room)
    : demand_(demand),
      room_(room),
      host_budget_(limit(demand.settings.memory, room.host)),
      gpu_budget_(limit(demand.settings.gpu_memory, room.gpu)) {
  // A user who states more than is free may be counting on swap, so that is no reason to refuse.
  if (demand.settings.memory && demand.settings.memory->bytes > room.host)
    host_budget_ = limit(demand.settings.memory, std::max(room.host, least().host));
}

int Accountant::least_context() const {
  const Capacity& capacity = demand_.capacity;
  return capacity.may_shrink ? std::min(capacity.context, kLeastContext) : capacity.context;
}

int Accountant::least_chunk() const { return demand_.settings.chunk.value_or(kLeastChunk); }

int64_t Accountant::device_budget() const { return demand_.on_gpu ? gpu_budget_ : host_budget_ - room_.base; }

int64_t Accountant::room_beside(const Layout& layout) const {
  if (room_.base + layout.host_bytes() > host_budget_) return -1;
  return device_budget() - layout.device_bytes();
}

Accountant::Least Accountant::least() const {
  const Layout layout(demand_, least_context(), least_chunk());
  const int64_t device = layout.device_bytes() + layout.placer().least_bytes();
  const int64_t host = room_.base + (demand_.on_gpu ? layout.host_bytes() : device);
  return {.host = round_up(std::max(host, room_.loading_peak) + kBaseMargin, kMebibyte),
          .gpu = demand_.on_gpu ? round_up(device, kMebibyte) : 0};
}

void Accountant::check_least() const {
  const Layout layout(demand_, least_context(), least_chunk());
  if (room_beside(layout) >= layout.placer().least_bytes() && room_.loading_peak <= host_budget_) return;
  const Settings& settings = demand_.settings;
  const Least smallest = least();
  const bool gpu_is_short = smallest.gpu > gpu_budget_ && room_.base + layout.host_bytes() <= host_budget_;
  const std::optional<ByteSize>& stated = gpu_is_short ? settings.gpu_memory : settings.memory;
  const int64_t budget = gpu_is_short ? gpu_budget_ : host_budget_;
  const std::string needed = size_flag(gpu_is_short ? smallest.gpu : smallest.host);
  const char* const advice = settings.context ? "; a shorter --context needs less" : "";
  if (!stated || stated->bytes > budget) {
    fail("this model needs {} of {}memory with a context of {} tokens, but only {}M is free{}", needed,
         gpu_is_short ? "the GPU's " : "", least_context(), budget >> 20, advice);
  }
  const char* const flag = gpu_is_short ? "--gpu-memory" : "--memory";
  fail(
      "a budget of {} is too small for this model with a context of {} tokens; the smallest that works is {} "
      "{}{}",
      budget % kMebibyte == 0 ? size_flag(budget) : fmt::format("{} bytes", budget), least_context(), flag,
      needed, advice);
}

Division Accountant::divide() const {
  const int context = demand_.capacity.context;
  const Layout layout(demand_, context, wanted_chunk(demand_));
  if (room_beside(layout) >= layout.placer().ample_bytes() && room_.loading_peak <= host_budget_)
    return settle(layout, context);
  check_least();
  return shrink();
}

// Of what lies beyond the least that works, a larger chunk may take a quarter, and a longer context another
// quarter, or else all that the weights leave.
Division Accountant::shrink() const {
  const auto slack_of = [&](const Layout& layout) {
    return room_beside(layout) - layout.placer().least_bytes();
  };
  const int shortest = least_context();
  const int64_t slack = slack_of(Layout(demand_, shortest, least_chunk()));
  int chunk = wanted_chunk(demand_);
  while (chunk > least_chunk() && slack_of(Layout(demand_, shortest, chunk)) < slack - slack / 4) chunk /= 2;

  const int64_t left = slack_of(Layout(demand_, shortest, chunk));
  const int wanted = demand_.capacity.context;
  const int context = longest(shortest, wanted, demand_.settings.page_size, [&](int candidate) {
    const Layout layout(demand_, candidate, chunk);
    return room_beside(layout) >= layout.placer().ample_bytes() ||
           slack_of(layout) >= left - left / (candidate <= kUsefulContext ? 4 : 16);
  });
  Division division = settle(Layout(demand_, context, chunk), context);
  if (context < wanted) {
    division.warnings.push_back(
        fmt::format("{} holds a context of {} tokens, not the model's {}; --context asks for another",
                    demand_.on_gpu            ? "the GPU's memory"
                    : demand_.settings.memory ? "the memory budget"
                                              : "free memory",
                    context, wanted));
  }
  return division;
}

Division Accountant::settle(Layout layout, int context) const {
  const Settings& settings = demand_.settings;
  const PlacedWeights weights = layout.placer().place(room_beside(layout));
  if (demand_.split) check_split_placement(*demand_.split, weights.placement);
  // The host's lists grow with a GPU's cache too.
  for (int64_t spare = room_beside(layout) - weights.bytes();; spare /= 2) {
    layout.grow(spare);
    if (spare == 0 || room_beside(layout) >= weights.bytes()) break;
  }
  Division division = describe(layout, context, weights);
  division.host_budget = host_budget_;
  division.gpu_budget = gpu_budget_;
  const bool on_gpu = demand_.on_gpu;
  const auto in_full = [&](const char* name, bool on_device, int64_t bytes) {
    division.uses.push_back({name, on_device, bytes, bytes});
  };
  in_full("the program and the tokenizer", false, room_.base);
  in_full("matrices", on_gpu, weights.matrices);
  in_full("head", on_gpu, weights.head);
  in_full("embedding", on_gpu, weights.embedding);
  in_full("experts", on_gpu, weights.experts);
  in_full("streaming buffers", on_gpu, weights.streaming);
  for (MemoryUse& use : layout.uses()) division.uses.push_back(std::move(use));

  Placement& placement = division.options.placement;
  const Footprint& footprint = division.footprint;
  int64_t on_disk = division.absent_weights();
  if (on_gpu) {
    // The host keeps every expert that it can, since the GPU's cache evicts without copying back.
    on_disk += footprint.embedding - weights.embedding +
               (placement.expert_bytes == Placement::kAll ? 0 : std::min(weights.experts, footprint.experts));
    placement.host_bytes = host_budget_ - division.host_bytes();
    division.hosted_weights = std::min(on_disk, placement.host_bytes);
    in_full("weights for the GPU", false, division.hosted_weights);
    on_disk -= division.hosted_weights;
  }
  placement.direct_reads = on_disk > room_.host - division.host_bytes();
  std::erase_if(division.uses, [](const MemoryUse& use) { return use.bytes == 0; });

  if (settings.expert_cache_bytes && placement.expert_bytes < settings.expert_cache_bytes->bytes) {
    division.warnings.push_back(fmt::format("memory holds an expert cache of {}M, not {}",
                                            placement.expert_bytes >> 20,
                                            size_flag(settings.expert_cache_bytes->bytes)));
  }
  const int positions = division.options.cache_blocks * kBlockPositions;
  if (demand_.capacity.shared && positions < settings.cache_positions.value_or(0)) {
    division.warnings.push_back(fmt::format("{}memory holds a cache of {} positions, not {}",
                                            on_gpu ? "the GPU's " : "", positions,
                                            *settings.cache_positions));
  }
  return division;
}

int Accountant::longest_context(int most, bool ample) const {
  const int chunk = ample ? wanted_chunk(demand_) : least_chunk();
  return longest(0, most, demand_.settings.page_size, [&](int context) {
    const Layout layout(demand_, context, chunk);
    const WeightPlacer placer = layout.placer();
    return room_beside(layout) - kBaseMargin >= (ample ? placer.ample_bytes() : placer.least_bytes());
  });
}

Division divide_freely(const Demand& demand) {
  constexpr int64_t kSpareBytes = int64_t{16} << 30;
  Layout layout(demand, demand.capacity.context, wanted_chunk(demand));
  layout.grow(kSpareBytes);
  return describe(layout, demand.capacity.context, {});
}

}  // namespace isotone
