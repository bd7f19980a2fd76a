#include "engine/memory/placing.h"

#include <algorithm>

#include "engine/load/expert_settings.h"

namespace isotone {

WeightPlacer::WeightPlacer(const Program& program, const Footprint& footprint, const Settings& settings,
                           bool on_gpu)
    : footprint_(footprint), settings_(settings), on_gpu_(on_gpu), most_experts_(footprint.experts) {
  int64_t count = 0;
  int64_t active = 0;
  for (const Operation& operation : program.operations) {
    const auto* experts = std::get_if<Experts>(&operation.action);
    if (experts == nullptr) continue;
    count += std::ssize(experts->experts);
    active = std::max<int64_t>(active, experts->routing.active);
  }
  capped_ = count > 0 && settings.expert_cache_bytes;
  if (capped_) most_experts_ = std::min(settings.expert_cache_bytes->bytes, count * footprint.largest_expert);
  // One token's experts compute while the next layer's are read.
  const int64_t least = 2 * active + std::ssize(pinned_experts(settings, program));
  least_experts_ = std::min(most_experts_, least * footprint.largest_expert);
}

bool WeightPlacer::may_stay(int64_t table, int64_t room) const {
  return table == 0 || !settings_.large_weights ||
         static_cast<double>(table) <= settings_.large_weights_ratio * static_cast<double>(room);
}

int64_t WeightPlacer::forced_bytes() const {
  return settings_.large_weights ? 0 : footprint_.head + footprint_.embedding;
}

// A CPU gathers rows with no buffers.
int64_t WeightPlacer::whole_bytes() const {
  const bool gathers = settings_.large_weights && footprint_.embedding > 0;
  return footprint_.matrices + footprint_.head + most_experts_ + (gathers ? 0 : footprint_.embedding) +
         (capped_ || (gathers && on_gpu_) ? footprint_.streaming : 0);
}

int64_t WeightPlacer::least_bytes() const { return footprint_.streaming + least_experts_ + forced_bytes(); }

int64_t WeightPlacer::ample_bytes() const { return std::max(whole_bytes(), least_bytes()); }

PlacedWeights WeightPlacer::place(int64_t room) const {
  PlacedWeights placed{
      .matrices = footprint_.matrices, .head = footprint_.head, .experts = footprint_.experts};
  if (capped_ || whole_bytes() > room || !may_stay(footprint_.head, room)) placed = place_in_part(room);
  Placement& placement = placed.placement;
  placement.embedding_resident = may_stay(footprint_.embedding, room - placed.bytes());
  if (placement.embedding_resident) {
    placed.embedding = footprint_.embedding;
  } else if (on_gpu_) {
    placed.streaming = footprint_.streaming;
  }
  placement.head_chunk_rows = settings_.head_chunk_rows.value_or(0);
  placement.expert_policy = expert_policy_of(settings_);
  return placed;
}

PlacedWeights WeightPlacer::place_in_part(int64_t room) const {
  PlacedWeights placed{.streaming = footprint_.streaming};
  Placement& placement = placed.placement;
  room -= footprint_.streaming + least_experts_ + (settings_.large_weights ? 0 : footprint_.embedding);
  placement.head_resident = may_stay(footprint_.head, room);
  placed.head = placement.head_resident ? footprint_.head : 0;
  placed.matrices = std::min(footprint_.matrices, room - placed.head);
  if (placed.matrices < footprint_.matrices) placement.matrix_bytes = placed.matrices;
  placed.experts = std::min(most_experts_, room - placed.head - placed.matrices + least_experts_);
  if (placed.experts < most_experts_) {
    placement.expert_bytes = placed.experts;
  } else if (capped_) {
    placement.expert_bytes = settings_.expert_cache_bytes->bytes;
  }
  return placed;
}

}  // namespace isotone
