#include "backend/cpu/weight_stream.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/packed_matrix.h"

namespace isotone::cpu {

void WeightStream::add(std::vector<Matrix> pieces) {
  int64_t bytes = 0;
  for (const Matrix& piece : pieces) bytes += PackedMatrix::size_of(piece);
  slot_bytes_ = std::max(slot_bytes_, bytes);
  windows_.push_back(std::move(pieces));
}

void WeightStream::read(size_t window, int slot) {
  std::byte* place = memory_.data() + slot * slot_bytes_;
  MatrixReader::Batch& batch = batches_[slot].emplace(reader_);
  for (const Matrix& piece : windows_[window % windows_.size()]) {
    batch.read(piece, [packed = PackedMatrix(piece, place)](int64_t first, int64_t rows,
                                                            std::span<const std::byte> bytes) {
      packed.pack(bytes, static_cast<int>(first), static_cast<int>(rows));
    });
    place += PackedMatrix::size_of(piece);
  }
}

void WeightStream::restart(size_t window) {
  for (auto& batch : batches_) batch.reset();
  if (memory_.size() == 0) memory_ = Pages(kSlots * slot_bytes_, "streamed weights");
  slot_ = 0;
  for (int slot = 0; slot < kSlots; ++slot) read(window + slot, slot);
}

std::byte* WeightStream::open(size_t window) {
  // A step with no outputs leaves out the last windows, and one that fails leaves out more.
  const std::optional<size_t> last = std::exchange(open_, std::nullopt);
  if (last && window == (*last + 1) % windows_.size()) {
    read(*last + kSlots, slot_);
    slot_ = (slot_ + 1) % kSlots;
  } else {
    restart(window);
  }
  batches_[slot_]->wait();
  open_ = window;
  return memory_.data() + slot_ * slot_bytes_;
}

}  // namespace isotone::cpu
