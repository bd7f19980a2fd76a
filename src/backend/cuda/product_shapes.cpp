#include "backend/cuda/product_shapes.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace isotone::cuda {

void cut_segments(Product& product, int columns, int panels) {
  constexpr int kBlocks = 128;
  constexpr int kLeastColumns = 512;
  const int wanted = std::max(kMatvecWarps / divide_up(panels, kBlocks), 1);
  product.padded_columns = round_up(columns, kColumnMultiple);
  product.segment_columns = std::max(round_up(divide_up(columns, wanted), kColumnMultiple), kLeastColumns);
  product.segments = divide_up(product.padded_columns, product.segment_columns);
}

std::optional<int> matvec_shared_bytes(const Device& device, bool leads, int tile_bytes, int input_bytes) {
  constexpr int kLead = 256;
  const bool shares = device.kernels().overlaps_launches;
  const int room = shares ? device.shared_bytes(2) + (leads ? kLead : -kLead) : device.shared_bytes(1);
  const int needed = kMatvecWarps * kMatvecSlots * tile_bytes + input_bytes;
  if (needed > room) return std::nullopt;
  return shares ? room : needed;
}

LaunchShape lay_out_rings(const Device& device, int tile_rows, int tasks, MatmulArguments& arguments) {
  const int strips = matmul_strips(tile_rows);
  const int input_bytes = strips * tile_rows * kChunkColumns * 2;
  const bool two_fit = device.shared_bytes(2) >= 3 * (input_bytes + arguments.weight_slot_bytes);
  const int resident = tile_rows == 32 && two_fit ? 2 : 1;
  const int room = device.shared_bytes(resident);
  // Both rings reach about equally far ahead.
  const int tile_chunks = arguments.product.parts[0].weights.tile_chunks;
  arguments.weight_slots =
      std::clamp(room / (arguments.weight_slot_bytes + tile_chunks * input_bytes / strips), 2, kMaxSlots);
  arguments.weight_slots =
      std::min(arguments.weight_slots, (room - 2 * input_bytes) / arguments.weight_slot_bytes);
  const int weight_bytes = arguments.weight_slots * arguments.weight_slot_bytes;
  arguments.input_slots = std::min((room - weight_bytes) / input_bytes, kMaxSlots);
  return {.grid = dim3(std::min(tasks, resident * device.multiprocessors())),
          .block = dim3(matmul_threads(tile_rows)),
          .shared_bytes = weight_bytes + arguments.input_slots * input_bytes};
}

}  // namespace isotone::cuda
