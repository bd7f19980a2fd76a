// The adapters in GPU memory, and which of them each row of a step has.
#pragma once

#include <compare>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "backend/cuda/device.h"
#include "program/program.h"
#include "program/step.h"

namespace isotone::cuda {

// All about a step's adapters that decides its launches. Zeros when it has none.
struct AdapterShape {
  int weight_set = 0;  // stands for the set of weights that have a correction
  int token_tiles = 0;
  int output_tiles = 0;
  int entries = 0;
  int chunks = 0;  // of the deepest stack

  auto operator<=>(const AdapterShape&) const = default;
};

class Adapters {
 public:
  // No tile crosses a multiple of this, so scratch memory need hold no more rows.
  static constexpr int kSliceRows = 1024;

  explicit Adapters(Device& device);

  // Frees the adapters that have died, uploads the step's new ones, and lists its tiles.
  void list(const Step& step);

  const AdapterShape& shape() const { return shape_; }
  // Those of the tokens' rows, and then those of the outputs'.
  std::span<const AdapterTile> tiles() const { return tiles_; }
  std::span<const StackEntry> entries() const { return entries_; }
  bool corrects(WeightId weight) const;
  // The index of the first tile from `row` on.
  int tile_at(Rows kind, int row) const;

  Buffer reduced, normed, ungated;  // scratch

 private:
  struct Resident {
    explicit Resident(Device& device) : memory(device, "an adapter") {}
    std::weak_ptr<const BoundAdapter> source;
    Buffer memory;                  // a PlacedLowRank for each weight, and then the matrices
    std::vector<WeightId> weights;  // that have a correction
    int chunks = 0;                 // the most of any
  };

  std::unique_ptr<Resident> upload(const std::shared_ptr<const BoundAdapter>& adapter) const;
  AdapterTile list_stack(std::span<const WeightedAdapter> stack);
  void list_row(int row, const AdapterTile& stack);

  Device& device_;
  std::map<const BoundAdapter*, std::unique_ptr<Resident>> residents_;
  std::map<std::vector<WeightId>, int> weight_sets_;
  AdapterShape shape_;
  std::vector<WeightId> corrected_;  // ascending
  std::vector<AdapterTile> stacks_;  // of each sequence, without rows
  std::vector<AdapterTile> tiles_;
  std::vector<StackEntry> entries_;
};

}  // namespace isotone::cuda
