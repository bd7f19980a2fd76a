// The kernels, compiled once for each generation of GPU.
#pragma once

#include <array>

#include "backend/cuda/kernels/arguments.h"

namespace isotone::cuda {

// A kernel's parameters are its Arguments, and a flag that makes it do nothing if it is set.
template <class Arguments>
struct Kernel {
  void (*function)(Arguments, const int32_t* halted) = nullptr;
};

struct KernelSet {
  const char* name = nullptr;
  bool overlaps_launches = false;
  Kernel<PackArguments> scale_rows, pack;
  Kernel<EmbedArguments> embed;
  Kernel<ElementwiseArguments> elementwise;
  Kernel<SelectArguments> select_rows;
  Kernel<NormArguments> norm;
  Kernel<NarrowArguments> narrow;
  Kernel<MatvecArguments> matvec;
  std::array<Kernel<MatmulArguments>, 4>
      matmul;  // for tiles of 32, 64, 128 and 256 rows; the last may be null
  Kernel<PlainMatmulArguments> plain_matmul;
  Kernel<HeadsArguments> heads;
  std::array<Kernel<AttentionArguments>, 3> attention_small,
      attention_large;  // for heads padded to 64, 128 and 256
  Kernel<AttentionArguments> fold_segments;
  Kernel<AttentionArguments> plain_attention_f16, plain_attention_f32;
  Kernel<SamplerArguments> survey_logits, gather_candidates, pick_token;
};

KernelSet ampere_kernels();  // runs on compute capability 8.0 and later
KernelSet hopper_kernels();  // runs on 9.0 alone

}  // namespace isotone::cuda
