// Which weights stay on the device, given the room for them.
#pragma once

#include <cstdint>

#include "config/settings.h"
#include "program/placement.h"
#include "program/program.h"

namespace isotone {

// A placement, with the bytes of each kind that it keeps on the device.
struct PlacedWeights {
  Placement placement;
  int64_t matrices = 0;
  int64_t head = 0;
  int64_t embedding = 0;
  int64_t experts = 0;
  int64_t streaming = 0;

  int64_t bytes() const { return matrices + head + embedding + experts + streaming; }
};

// Every token reads the head and the matrices, so they come first. Experts follow, and an embedding, of which
// a token reads one row, is last. The settings must outlive it.
class WeightPlacer {
 public:
  WeightPlacer(const Program& program, const Footprint& footprint, const Settings& settings, bool on_gpu);

  // The least room that works, and the least in which nothing that matters for speed is left out.
  int64_t least_bytes() const;
  int64_t ample_bytes() const;
  // `room` is at least least_bytes().
  PlacedWeights place(int64_t room) const;

 private:
  bool may_stay(int64_t table, int64_t room) const;
  int64_t forced_bytes() const;
  int64_t whole_bytes() const;
  PlacedWeights place_in_part(int64_t room) const;

  Footprint footprint_;
  const Settings& settings_;
  bool on_gpu_;
  bool capped_ = false;  // the settings ask for an expert cache
  int64_t least_experts_ = 0;
  int64_t most_experts_ = 0;
};

}  // namespace isotone
