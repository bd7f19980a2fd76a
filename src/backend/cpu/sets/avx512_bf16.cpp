// The AVX-512 set, except that BF16 weights meet activations rounded to BF16, two columns a step.
#if defined(__x86_64__)
#include "backend/cpu/simd/avx512.h"

#include "backend/cpu/kernels/product.h"

namespace isotone::cpu {
namespace {

struct PairStep {
  struct Input {
    uint32_t words[8];

    static constexpr int kValues = 16;
    static constexpr int kPerStretch = 32;

    void set(const float* values) { store(words, _mm512_cvtneps_pbh(load<Floats>(values))); }
    void get(float* values) const { store(values, load_shorts(words) << 16); }
  };

  static ISOTONE_INLINE Floats step(Floats sum, Words weights, Words activations) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(weights), "v"(activations));
    return sum;
  }
};

struct Bf16Pairs {
  static constexpr DType kType = DType::bf16;
  using Rule = WordRule<PairStep>;

  static ISOTONE_INLINE void unpack(Block<kType> block, int index, Rule::Piece& piece) {
    ISOTONE_UNROLL
    for (int i = 0; i < 8; ++i) piece.words[i] = block.word(8 * index + i);
  }
};

ProductKernel find_product(DType type, bool f32_activations) {
  if (type == DType::bf16 && !f32_activations) return product_kernel<Bf16Pairs>();
  return avx512_vnni_kernels().product(type, f32_activations);
}

}  // namespace

const KernelSet& avx512_bf16_kernels() {
  static const KernelSet kernels = with_products(avx512_vnni_kernels(), &find_product);
  return kernels;
}

}  // namespace isotone::cpu
#endif
