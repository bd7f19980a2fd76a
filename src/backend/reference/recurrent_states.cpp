#include "backend/reference/recurrent_states.h"

namespace isotone::reference {

Row& RecurrentStates::before(int layer, const StepSequence& sequence, int position) {
  std::vector<Row>& slot = slots_[sequence.state];
  slot.resize(layers_.size());
  if (position == 0) slot[layer].assign(layers_[layer].floats, 0);
  const size_t left = sequence.first_position + sequence.rows - position;
  if (left <= sequence.saved_states.size()) {
    std::vector<Row>& saved = slots_[sequence.saved_states.last(left)[0]];
    saved.resize(slot.size());
    saved[layer] = slot[layer];
  }
  return slot[layer];
}

int64_t RecurrentStates::slot_bytes() const {
  int64_t floats = 0;
  for (const StateLayer& layer : layers_) floats += layer.floats;
  return byte_size(DType::f32, floats);
}

std::vector<std::span<std::byte>> RecurrentStates::pieces_of(int32_t index) {
  std::vector<std::span<std::byte>> pieces;
  std::vector<Row>& slot = slots_[index];
  slot.resize(layers_.size());
  for (size_t layer = 0; layer < slot.size(); ++layer) {
    slot[layer].resize(layers_[layer].floats);
    pieces.push_back(std::as_writable_bytes(std::span(slot[layer])));
  }
  return pieces;
}

}  // namespace isotone::reference
