// Adds a step's adapters to a product. The product's own kernels run as they do without them, so a row that
// has no adapter keeps its bits.
#pragma once

#include <array>

#include "backend/cuda/plan.h"

namespace isotone::cuda {

// Products of one input, or a gate and its factor, as adapters see them.
struct Adaptable {
  Rows rows = Rows::tokens;
  ValueId input = kNone;
  Normaliser norm;  // that the products apply to the input
  int parts = 0;
  std::array<WeightId, kMaxParts> weights{};
  std::array<ValueId, kMaxParts> outputs{};
  Activation activation = Activation::silu;

  // Of Matmul operations or one GatedMatmul, which may follow their Norm.
  static Adaptable of(const Planner& planner, std::span<const Operation> operations);

  bool is_corrected(const Frame& frame) const;
};

// Corrects the outputs of products that have been launched, if any of their weights has an adapter.
void add_adapters(const Frame& frame, const Adaptable& product, int rows);

// Launches a gate's and its factor's products with `rows` rows of `input`, into `both`, without the
// activation.
using LaunchUngated = std::function<void(const Activations& input, int rows, const Activations& both)>;

// Launches a gated product with its adapters. In a row of `both`, the gate's and the factor's columns either
// alternate or take a half of the stride each.
void launch_adapted_gate(const Frame& frame, const Adaptable& product, int rows, bool alternate,
                         const LaunchUngated& launch_ungated);

}  // namespace isotone::cuda
