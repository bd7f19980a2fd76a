#include "backend/cuda/adapters.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

constexpr std::string_view kScratch = "the adapters' activations";
constexpr int64_t kAdapterAlignment = 256;

// Both matrices as PlacedLowRank has them, one after the other.
struct Arrangement {
  int64_t ranks, columns, rows, stride;

  explicit Arrangement(const LowRank& low)
      : ranks(round_up(low.rank, kChunkRanks)),
        columns(std::ssize(low.down) / low.rank),
        rows(std::ssize(low.up) / low.rank),
        stride(round_up<int64_t>(columns, 4)) {}

  int64_t floats() const { return ranks * (stride + rows); }
  int64_t bytes() const { return round_up(byte_size(DType::f32, floats()), kAdapterAlignment); }

  std::vector<float> arrange(const LowRank& low) const {
    std::vector<float> both(floats());
    for (int64_t rank = 0; rank < low.rank; ++rank) {
      std::copy_n(&low.down[rank * columns], columns, &both[rank * stride]);
      for (int64_t row = 0; row < rows; ++row)
        both[ranks * stride + rank * rows + row] = low.up[row * low.rank + rank];
    }
    return both;
  }
};

bool same_stack(std::span<const WeightedAdapter> left, std::span<const WeightedAdapter> right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](const WeightedAdapter& a, const WeightedAdapter& b) {
                      return a.adapter == b.adapter && a.weight == b.weight;
                    });
}

}  // namespace

Adapters::Adapters(Device& device)
    : reduced(device, kScratch), normed(device, kScratch), ungated(device, kScratch), device_(device) {}

std::unique_ptr<Adapters::Resident> Adapters::upload(
    const std::shared_ptr<const BoundAdapter>& adapter) const {
  auto resident = std::make_unique<Resident>(device_);
  resident->source = adapter;
  std::vector<PlacedLowRank> placed(adapter->weights.size());
  const int64_t index_bytes =
      round_up<int64_t>(std::ssize(placed) * int64_t{sizeof(PlacedLowRank)}, kAdapterAlignment);
  int64_t bytes = index_bytes;
  for (WeightId weight = 0; weight < std::ssize(placed); ++weight) {
    if (adapter->weights[weight].rank == 0) continue;
    resident->weights.push_back(weight);
    bytes += Arrangement(adapter->weights[weight]).bytes();
  }
  resident->memory.reserve(bytes);
  // A copy from ordinary memory has read its source when it returns.
  const auto copy = [&](void* to, std::span<const std::byte> from) {
    check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, device_.stream()));
  };
  std::byte* next = resident->memory.data() + index_bytes;
  for (const WeightId weight : resident->weights) {
    const LowRank& low = adapter->weights[weight];
    const Arrangement arrangement(low);
    const std::vector<float> both = arrangement.arrange(low);
    copy(next, std::as_bytes(std::span(both)));
    const auto* down = reinterpret_cast<const float*>(next);
    placed[weight] = {.down = down,
                      .up = down + arrangement.ranks * arrangement.stride,
                      .chunks = divide_up(low.rank, kChunkRanks),
                      .scale = low.scale};
    resident->chunks = std::max(resident->chunks, placed[weight].chunks);
    next += arrangement.bytes();
  }
  copy(resident->memory.data(), std::as_bytes(std::span(placed)));
  return resident;
}

AdapterTile Adapters::list_stack(std::span<const WeightedAdapter> stack) {
  const auto first_entry = static_cast<int32_t>(entries_.size());
  int chunks = 0;
  for (const auto& [adapter, weight] : stack) {
    if (!residents_.contains(adapter.get())) residents_.emplace(adapter.get(), upload(adapter));
    const Resident& resident = *residents_.at(adapter.get());
    entries_.push_back(
        {.weights = resident.memory.data<PlacedLowRank>(), .weight = weight, .first_chunk = chunks});
    chunks += resident.chunks;
    if (!std::includes(corrected_.begin(), corrected_.end(), resident.weights.begin(),
                       resident.weights.end())) {
      corrected_.insert(corrected_.end(), resident.weights.begin(), resident.weights.end());
      std::sort(corrected_.begin(), corrected_.end());
      corrected_.erase(std::unique(corrected_.begin(), corrected_.end()), corrected_.end());
    }
  }
  shape_.chunks = std::max(shape_.chunks, chunks);
  return {.first_entry = first_entry, .entries = static_cast<int32_t>(stack.size())};
}

void Adapters::list_row(int row, const AdapterTile& stack) {
  if (row % kSliceRows == 0 || tiles_.back().rows == kAdapterTileRows ||
      tiles_.back().first_entry != stack.first_entry || tiles_.back().entries != stack.entries) {
    tiles_.push_back({.first_row = row, .first_entry = stack.first_entry, .entries = stack.entries});
  }
  ++tiles_.back().rows;
}

void Adapters::list(const Step& step) {
  std::erase_if(residents_, [](const auto& resident) { return resident.second->source.expired(); });
  shape_ = {};
  corrected_.clear();
  stacks_.clear();
  tiles_.clear();
  entries_.clear();
  for (size_t i = 0; i < step.sequences.size(); ++i) {
    const std::span<const WeightedAdapter> stack = step.sequences[i].adapters;
    stacks_.push_back(i > 0 && same_stack(stack, step.sequences[i - 1].adapters) ? stacks_.back()
                                                                                 : list_stack(stack));
  }
  if (corrected_.empty()) return entries_.clear();

  for (size_t i = 0; i < step.sequences.size(); ++i) {
    for (int row = 0; row < step.sequences[i].rows; ++row)
      list_row(step.sequences[i].first_row + row, stacks_[i]);
  }
  shape_.token_tiles = static_cast<int>(tiles_.size());
  size_t owner = 0;
  for (int output = 0; output < std::ssize(step.output_rows); ++output) {
    while (step.output_rows[output] >= step.sequences[owner].first_row + step.sequences[owner].rows) ++owner;
    list_row(output, stacks_[owner]);
  }
  shape_.output_tiles = static_cast<int>(tiles_.size()) - shape_.token_tiles;
  shape_.entries = static_cast<int>(entries_.size());
  shape_.weight_set = weight_sets_.try_emplace(corrected_, weight_sets_.size() + 1).first->second;
}

bool Adapters::corrects(WeightId weight) const {
  return std::binary_search(corrected_.begin(), corrected_.end(), weight);
}

int Adapters::tile_at(Rows kind, int row) const {
  const auto own =
      kind == Rows::tokens ? tiles().first(shape_.token_tiles) : tiles().last(shape_.output_tiles);
  const auto found = std::partition_point(own.begin(), own.end(),
                                          [&](const AdapterTile& tile) { return tile.first_row < row; });
  return static_cast<int>(found - tiles().begin());
}

}  // namespace isotone::cuda
