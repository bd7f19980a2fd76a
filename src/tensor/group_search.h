// The weighted least-squares search for a group's scale and offset. It works on four groups at
// once, one in each lane of a vector, so no sum crosses lanes and every machine gets the same bits.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "tensor/quantise.h"

namespace isotone {

constexpr int kGroupLanes = 4;
using GroupFloats = float __attribute__((vector_size(4 * kGroupLanes)));

struct GroupFit {
  GroupFloats scale{};
  GroupFloats offset{};
};

class GroupSearch {
 public:
  // Takes up to kGroupLanes groups from the start of `values`.
  void load(const Scheme& scheme, std::span<const float> values);

  // Whether every value is finite, and small enough that sums of squares are too.
  bool is_sound(int lane) const { return magnitude_sum_[lane] < 1e12F; }

  // The best of the scheme's trials.
  GroupFit fit() const;
  // The weighted squared error when each value takes its nearest level.
  GroupFloats error(const GroupFit& fit) const;
  // Writes the codes of those levels, group after group.
  void write_codes(const GroupFit& fit, uint8_t* codes) const;

 private:
  struct Candidate {
    GroupFit fit;
    GroupFloats explained;  // the weighted sum of squares, less the error
  };

  bool has_offset() const { return scheme_.levels.lowest == 0; }
  GroupFit spanning(float overshoot, float shift) const;
  template <class Visit>
  void visit_levels(const GroupFit& fit, const Visit& visit) const;
  Candidate refit(const GroupFit& start) const;

  Scheme scheme_;
  std::array<GroupFloats, 32> values_, weights_;
  GroupFloats least_, greatest_, magnitude_sum_, weight_sum_, weighted_value_sum_;
};

}  // namespace isotone
