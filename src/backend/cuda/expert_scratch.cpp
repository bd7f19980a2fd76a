#include "backend/cuda/expert_scratch.h"

#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace isotone::cuda {

ExpertScratch::ExpertScratch(Device& device, const Plan& plan)
    : device_(device),
      sizes_(plan.expert_sizes),
      layers_(plan.expert_layers),
      memory_(device, "the experts' activations"),
      counts_(device, "the experts' counts") {
  counts_.reserve(std::accumulate(layers_.begin(), layers_.end(), int64_t{0}) * int64_t{sizeof(int64_t)});
}

ExpertScratch::Offsets ExpertScratch::lay_out(int rows) const {
  if (layers_.empty()) return {};
  const int pairs = rows * sizes_.active;
  // Each expert's places are filled up, and the last one's tile reads beyond them.
  Offsets offsets{.places =
                      round_up(pairs, kPlaceMultiple) + sizes_.experts * kPlaceMultiple + kLargeExpertTile};
  const auto take = [&](int64_t count, int64_t bytes) {
    return std::exchange(offsets.end, offsets.end + round_up<int64_t>(count * bytes, 1024));
  };
  take(pairs, sizeof(Choice));
  for (const int size : {0, 1}) {
    offsets.tile_counts[size] = take(1, sizeof(int32_t));
    offsets.tiles[size] = take(pairs / kSmallExpertTile + sizes_.experts, sizeof(ExpertTile));
  }
  offsets.scales = take(offsets.places, sizeof(float));
  offsets.narrow = take(offsets.places, int64_t{2} * sizes_.narrow_columns);
  offsets.hidden = take(offsets.places, byte_size(DType::f32, sizes_.hidden_floats));
  offsets.outputs = take(offsets.places, byte_size(DType::f32, sizes_.output_floats));
  return offsets;
}

void ExpertScratch::reserve(int rows) {
  const Offsets offsets = lay_out(rows);
  memory_.reserve(offsets.end);
  offsets_ = offsets;
}

TileList ExpertScratch::tiles(bool large) const {
  return {.tiles = at<ExpertTile>(offsets_.tiles[large ? 1 : 0]),
          .count = at<int32_t>(offsets_.tile_counts[large ? 1 : 0])};
}

NarrowRows ExpertScratch::narrow_rows() const {
  return {.data = at<uint16_t>(offsets_.narrow),
          .scales = at<float>(offsets_.scales),
          .capacity = offsets_.places};
}

Activations ExpertScratch::hidden(int width, int index) const {
  return {.data = at<float>(offsets_.hidden) + int64_t{index} * offsets_.places * row_stride(width),
          .stride = row_stride(width),
          .width = width};
}

Activations ExpertScratch::outputs(int width) const {
  return {.data = at<float>(offsets_.outputs), .stride = row_stride(width), .width = width};
}

std::vector<std::vector<int64_t>> ExpertScratch::read_counts() const {
  if (layers_.empty()) return {};
  std::vector<int64_t> all(std::accumulate(layers_.begin(), layers_.end(), size_t{0}));
  check(cudaMemcpyAsync(all.data(), counts(), all.size() * sizeof(int64_t), cudaMemcpyDeviceToHost,
                        device_.stream()));
  check(cudaStreamSynchronize(device_.stream()));
  std::vector<std::vector<int64_t>> counts;
  auto next = all.begin();
  for (const int experts : layers_) {
    counts.emplace_back(next, next + experts);
    next += experts;
  }
  return counts;
}

}  // namespace isotone::cuda
