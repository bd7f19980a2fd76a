// Gathers the kernels into a set.
#pragma once

#include "backend/cpu/kernels/attention.h"
#include "backend/cpu/kernels/delta_rule.h"
#include "backend/cpu/kernels/kv_store.h"
#include "backend/cpu/kernels/low_rank.h"
#include "backend/cpu/kernels/product.h"
#include "backend/cpu/kernels/rowwise.h"

namespace isotone::cpu {
namespace {

inline ProductKernel find_product(DType type, bool f32_activations) {
  return with_format(type, [=]<class Weights>(Weights) {
    if constexpr (is_quantised(Weights::kType)) {
      if (f32_activations) return product_kernel<Widened<Weights>, false>();
    }
    return product_kernel<Weights>();
  });
}

constexpr KernelSet kKernels{.product = &find_product,
                             .row_product = &find_product,
                             .project_down = &project_down,
                             .project_up = &project_up,
                             .add = &add,
                             .activate = &activate,
                             .add_scaled = &add_scaled,
                             .add_products = &add_products,
                             .scale = &scale,
                             .clamped_gate = &clamped_gate,
                             .normalise = &normalise,
                             .rotate = &rotate,
                             .store_head = &store_head,
                             .attend = &attend,
                             .fold_state = &fold_state,
                             .finish_state = &finish_state,
                             .delta_rule = &delta_rule};

}  // namespace
}  // namespace isotone::cpu
