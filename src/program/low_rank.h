// An adapter as backends see it: low-rank corrections to some of a program's weights.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace isotone {

// A product with the weight gains scale * up (down x), before its bias, residual or activation.
struct LowRank {
  int rank = 0;  // 0 for a weight that is left alone
  float scale = 0;
  std::vector<float> down;  // [rank, the weight's columns]
  std::vector<float> up;    // [the weight's rows, rank]
};

// Never changed once made. A backend may keep a form of its own for as long as the object lives.
struct BoundAdapter {
  std::vector<LowRank> weights;  // by WeightId; only those of Matmul and GatedMatmul have a rank
};

// A sequence's adapters add their outputs in the order given, each multiplied by its weight.
struct WeightedAdapter {
  std::shared_ptr<const BoundAdapter> adapter;
  float weight = 1;
};

struct AdapterStack {
  std::vector<WeightedAdapter> adapters;
  std::string key;  // stands for their content, weights and order; empty for none
};

}  // namespace isotone
