#include "backend/cuda/streamer.h"

#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

void narrow_ending(auto& ending, int first_row, const PlacedMatrix& chunk) {
  ending.output.data += first_row;
  ending.output.width = static_cast<int>(chunk.form.rows);
  if (ending.bias != nullptr) ending.bias += first_row;
  if (ending.residual != nullptr) ending.residual += first_row;
}

}  // namespace

Streamer::Streamer(Device& device, Loader& loader)
    : device_(device), loader_(loader), slots_(device, "streaming the weights") {}

void Streamer::reserve(int64_t slot_bytes) {
  slots_.reserve(2 * slot_bytes);
  slot_bytes_ = slot_bytes;
}

uint8_t* Streamer::slot(int index) const {
  return slot_bytes_ > 0 ? slots_.data<uint8_t>() + index * slot_bytes_ : nullptr;
}

// The host runs ahead of the GPU, so a copy is queued long before its slot is vacant.
void Streamer::run(const Transfer& transfer, const std::function<void()>& launch) {
  cudaEvent_t vacated = vacated_[transfer.slot].get();
  check(cudaStreamWaitEvent(device_.copy_stream(), vacated));
  for (const auto& [from, to] : transfer.parts) {
    if (from.is_pinned()) copy_matrix(from.pinned, to, device_.copy_stream());
  }
  check(cudaEventRecord(arrived_.get(), device_.copy_stream()));
  check(cudaStreamWaitEvent(device_.stream(), arrived_.get()));
  for (const auto& [from, to] : transfer.parts) {
    if (!from.is_pinned()) loader_.add(from.source, to);
  }
  loader_.flush();
  const Device::InTurn in_turn(device_);
  launch();
  check(cudaEventRecord(vacated, device_.stream()));
}

Product ChunkedHead::narrowed_to(Product whole, int first_row, const PlacedMatrix& chunk) {
  narrow_ending(whole.parts[0], first_row, chunk);
  whole.parts[0].weights = chunk.packed();
  whole.panels = whole.parts[0].weights.panels;
  whole.bands = divide_up(whole.panels, kBandPanels);
  return whole;
}

PlainMatmulArguments ChunkedHead::narrowed_to(PlainMatmulArguments whole, int first_row,
                                              const PlacedMatrix& chunk) {
  narrow_ending(whole, first_row, chunk);
  whole.weights = chunk.stored();
  return whole;
}

}  // namespace isotone::cuda
