// The expert cache's memory: equal slots in one mapping, each of which holds a packed expert. Slots are
// reused and never freed one by one, because claiming fresh pages costs more than reading into them.
// The reading threads pack each piece as it arrives.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "backend/cpu/packed_matrix.h"
#include "program/expert_control.h"
#include "program/program.h"
#include "system/pages.h"
#include "tensor/matrix_reader.h"

namespace isotone::cpu {

class ExpertSlots final : public ExpertControl {
 public:
  // `program` outlives it.
  ExpertSlots(const Program& program, const Placement& placement);

  using ExpertControl::acquire;
  using ExpertControl::with_residency;

  // How many slots there are, and how many of them no pin or lease holds.
  int capacity() const { return capacity_; }
  int available();

  // These take a resident. Whether finish_load() has no read to wait for.
  bool has_arrived(ExpertKey key) const;
  // A load that failed is tried once more, since it may have been a prefetch of long ago.
  void finish_load(ExpertKey key) override;
  // Ends a lease that found no use. If the load is unfinished or failed, the expert leaves.
  void abandon(ExpertKey key);
  // `weight` is the gate, up or down matrix of an expert that is loaded.
  PackedMatrix matrix(ExpertKey key, WeightId weight) const;

 private:
  enum class Load { none, started, done };
  struct Place {
    Place(const Expert& expert, MatrixReader& reader)
        : weights{expert.gate, expert.up, expert.down}, reads(reader) {}

    std::array<WeightId, 3> weights;
    int slot = -1;
    Load load = Load::none;
    MatrixReader::Batch reads;
  };

  ExpertSlots(const Program& program, const Placement& placement, int64_t slot_bytes);

  void start_load(ExpertKey key) override;
  void drop(ExpertKey key) override;
  void fit(int64_t bytes) override;

  Place& place(ExpertKey key) { return places_[first_places_[key.layer] + key.expert]; }
  const Place& place(ExpertKey key) const { return places_[first_places_[key.layer] + key.expert]; }
  std::byte* slot(int index) const { return memory_.data() + index * slot_bytes_; }
  void read(ExpertKey key);

  const Program& program_;
  int64_t slot_bytes_;
  int capacity_ = 0;
  Pages memory_;
  MatrixReader reader_;
  std::vector<int> first_places_;  // by layer
  std::deque<Place> places_;       // their reads end before the memory and the reader go
  std::vector<int> free_slots_;    // the next to use is last
};

}  // namespace isotone::cpu
