#include "backend/cpu/expert_slots.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backend/cpu/panel_layout.h"
#include "isotone/error.h"

namespace isotone::cpu {
namespace {

static_assert(MatrixReader::kPieceRows % kPanelRows == 0);

std::vector<const Experts*> list_layers(const Program& program) {
  std::vector<const Experts*> layers;
  for (const Operation& operation : program.operations) {
    if (const auto* experts = std::get_if<Experts>(&operation.action)) layers.push_back(experts);
  }
  return layers;
}

int64_t largest_expert(const Program& program) {
  int64_t largest = 0;
  for (const Experts* layer : list_layers(program)) {
    const Expert& expert = layer->experts[0];
    int64_t bytes = 0;
    for (const WeightId weight : {expert.gate, expert.up, expert.down})
      bytes += PackedMatrix::size_of(program.weights[weight].matrix);
    largest = std::max(largest, bytes);
  }
  return largest;
}

std::vector<ExpertLayer> describe_layers(const Program& program, int64_t slot_bytes) {
  std::vector<ExpertLayer> layers;
  for (const Experts* layer : list_layers(program))
    layers.push_back({.experts = static_cast<int>(layer->experts.size()), .expert_bytes = slot_bytes});
  return layers;
}

}  // namespace

ExpertSlots::ExpertSlots(const Program& program, const Placement& placement)
    : ExpertSlots(program, placement, largest_expert(program)) {}

ExpertSlots::ExpertSlots(const Program& program, const Placement& placement, int64_t slot_bytes)
    : ExpertControl(describe_layers(program, slot_bytes), placement, slot_bytes),
      program_(program),
      slot_bytes_(slot_bytes),
      reader_({.direct = placement.direct_reads}) {
  for (const Experts* layer : list_layers(program)) {
    first_places_.push_back(static_cast<int>(places_.size()));
    for (const Expert& expert : layer->experts) places_.emplace_back(expert, reader_);
  }
  const int64_t slots = std::min<int64_t>(placement.expert_bytes / slot_bytes, std::ssize(places_));
  memory_ = Pages(slots * slot_bytes, "the expert cache");
  fit(placement.expert_bytes);
}

int ExpertSlots::available() {
  const int64_t room = with_residency([](const ExpertResidency& residency) {
    return residency.allowed_bytes() - residency.protected_bytes();
  });
  return static_cast<int>(std::min(room / slot_bytes_, std::ssize(places_) + int64_t{1}));
}

bool ExpertSlots::has_arrived(ExpertKey key) const {
  const Place& found = place(key);
  return found.load != Load::started || found.reads.is_done();
}

void ExpertSlots::finish_load(ExpertKey key) {
  Place& found = place(key);
  for (bool again = false; found.load != Load::done; again = true) {
    if (found.load == Load::none) read(key);
    found.load = Load::none;
    try {
      found.reads.wait();
      found.load = Load::done;
    } catch (const Error&) {
      if (again) throw;
    }
  }
}

void ExpertSlots::abandon(ExpertKey key) {
  Place& found = place(key);
  if (found.load == Load::started) found.load = found.reads.cancel() ? Load::done : Load::none;
  release(key);
  if (found.load == Load::none) discard(key);
}

PackedMatrix ExpertSlots::matrix(ExpertKey key, WeightId weight) const {
  const Place& found = place(key);
  std::byte* data = slot(found.slot);
  for (int part = 0; found.weights[part] != weight; ++part)
    data += PackedMatrix::size_of(program_.weights[found.weights[part]].matrix);
  return {program_.weights[weight].matrix, data};
}

void ExpertSlots::start_load(ExpertKey key) {
  place(key).slot = free_slots_.back();
  free_slots_.pop_back();
  read(key);
}

void ExpertSlots::read(ExpertKey key) {
  Place& found = place(key);
  for (const WeightId weight : found.weights) {
    found.reads.read(
        program_.weights[weight].matrix,
        [packed = matrix(key, weight)](int64_t first, int64_t rows, std::span<const std::byte> bytes) {
          packed.pack(bytes, static_cast<int>(first), static_cast<int>(rows));
        });
  }
  found.load = Load::started;
}

void ExpertSlots::drop(ExpertKey key) {
  Place& found = place(key);
  found.reads.cancel();
  found.load = Load::none;
  free_slots_.push_back(std::exchange(found.slot, -1));
}

// Residents move down, so that the mapping's whole tail can go back.
void ExpertSlots::fit(int64_t bytes) {
  capacity_ = static_cast<int>(std::min<int64_t>(bytes, static_cast<int64_t>(memory_.size())) / slot_bytes_);
  std::vector<bool> taken(capacity_);
  for (const Place& kept : places_) {
    if (kept.slot >= 0 && kept.slot < capacity_) taken[kept.slot] = true;
  }
  free_slots_.clear();
  for (int index = capacity_ - 1; index >= 0; --index) {
    if (!taken[index]) free_slots_.push_back(index);
  }
  for (Place& moved : places_) {
    if (moved.slot < capacity_) continue;
    if (moved.load == Load::started) moved.load = moved.reads.cancel() ? Load::done : Load::none;
    std::memcpy(slot(free_slots_.back()), slot(moved.slot), slot_bytes_);
    moved.slot = free_slots_.back();
    free_slots_.pop_back();
  }
  memory_.give_back_from(capacity_ * slot_bytes_);
}

}  // namespace isotone::cpu
