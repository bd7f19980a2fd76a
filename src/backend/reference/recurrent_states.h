// The reference backend's recurrent state: for each slot, a row of floats for each state layer.
#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "backend/reference/arithmetic.h"
#include "program/program.h"
#include "program/step.h"

namespace isotone::reference {

class RecurrentStates {
 public:
  explicit RecurrentStates(std::vector<StateLayer> layers) : layers_(std::move(layers)) {}

  // The state before the sequence's token at `position`, which is also saved if the step asks for that.
  Row& before(int layer, const StepSequence& sequence, int position);

  void copy(int32_t from, int32_t to) { slots_[to] = slots_[from]; }
  int64_t slot_bytes() const;
  // All the memory of a slot, with zeros for what has not been written.
  std::vector<std::span<std::byte>> pieces_of(int32_t index);

 private:
  std::vector<StateLayer> layers_;
  std::map<int32_t, std::vector<Row>> slots_;
};

}  // namespace isotone::reference
