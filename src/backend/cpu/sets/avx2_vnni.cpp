// The AVX2 set, except that quantised weights use VNNI's dot product. The bits are the same.
#if defined(__x86_64__)
#include "backend/cpu/simd/avx2.h"

#include "backend/cpu/kernels/product.h"

namespace isotone::cpu {
namespace {

ProductKernel find_product(DType type, bool f32_activations) {
  return with_format(type, [=]<class Weights>(Weights) {
    if constexpr (is_quantised(Weights::kType)) {
      if (!f32_activations) return product_kernel<Weights>();
    }
    return avx2_kernels().product(type, f32_activations);
  });
}

}  // namespace

const KernelSet& avx2_vnni_kernels() {
  static const KernelSet kernels = with_products(avx2_kernels(), &find_product);
  return kernels;
}

}  // namespace isotone::cpu
#endif
