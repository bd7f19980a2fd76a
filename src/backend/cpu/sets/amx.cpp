// The AVX-512 set, except that AMX multiplies BF16 weights and k-quants. Their arithmetic is its own.
#if defined(__x86_64__)
#include "backend/cpu/simd/amx.h"

#include "backend/cpu/kernels/amx/bf16_product.h"
#include "backend/cpu/kernels/amx/block_product.h"

namespace isotone::cpu {
namespace {

ProductKernel find_product(DType type, bool f32_activations) {
  if (type == DType::bf16 && !f32_activations) return {encoding_of<Bf16Input>(), &multiply_bf16};
  return avx512_vnni_kernels().product(type, f32_activations);
}

ProductKernel find_row_product(DType type, bool f32_activations) {
  return with_format(type, [=]<class Weights>(Weights) -> ProductKernel {
    if constexpr (panel_layout(Weights::kType).block_values == kBlockValues) {
      if (!f32_activations) return {kBlockEncoding, &multiply_blocks<Weights>};
    }
    return find_product(type, f32_activations);
  });
}

}  // namespace

const KernelSet& amx_kernels() {
  static const KernelSet kernels = with_products(avx512_vnni_kernels(), &find_product, &find_row_product);
  return kernels;
}

}  // namespace isotone::cpu
#endif
