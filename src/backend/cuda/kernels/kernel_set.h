// The kernels, compiled once for each generation of GPU.
#pragma once

#include <array>

#include "backend/cuda/kernels/adapter_arguments.h"
#include "backend/cuda/kernels/coded_arguments.h"
#include "backend/cuda/kernels/draft_arguments.h"
#include "backend/cuda/kernels/expert_arguments.h"

namespace isotone::cuda {

// A kernel's parameters are its Arguments, and a flag that makes it do nothing if it is set.
template <class Arguments>
struct Kernel {
  void (*function)(Arguments, const int32_t* halted) = nullptr;
};

// For heads padded to 64, 128, 256 and 512. Only a small varied kernel takes the last.
struct FlashKernels {
  std::array<Kernel<AttentionArguments>, 4> small, large;
  Kernel<AttentionArguments> fold_segments;
};

// For attention with a soft cap, sinks, a view ahead or the widest heads, and for the other ways to mix
// tokens.
struct MixerKernels {
  FlashKernels varied_attention;
  Kernel<AttentionArguments> plain_attention_f16, plain_attention_f32;
  Kernel<ConvolveArguments> convolve;
  Kernel<DeltaNetArguments> delta_net, wide_delta_net;
};

struct ExpertKernels {
  Kernel<RouterArguments> router_by_element, router_by_tile;
  Kernel<RouteArguments> route_few, route;
  Kernel<ExpertMatvecArguments> first_matvec, last_matvec;
  Kernel<GroupArguments> group_pairs;
  Kernel<PairNarrowArguments> narrow_inputs, narrow_hidden;
  Kernel<ExpertMatmulArguments> small_matmul, large_matmul;
  Kernel<PlainExpertArguments> plain_matmul;
  Kernel<GateArguments> gate;
  Kernel<CombineArguments> combine;
};

struct AdapterKernels {
  Kernel<AdapterArguments> down, up;
};

// For the stores that keep codes. The sizes are those of FlashKernels.
struct CodedKernels {
  Kernel<EncodeArguments> encode;
  std::array<Kernel<CodedAttentionArguments>, 4> small, large;
  Kernel<CodedAttentionArguments> fold, spread_outputs;
};

// For steps of a few rows.
struct DraftKernels {
  Kernel<MatvecArguments> matvec;
  Kernel<SplitArguments> split_matvec;
};

// Each of these is compiled by itself, for one set.
template <bool kForHopper>
MixerKernels mixer_kernels();
template <bool kForHopper>
ExpertKernels expert_kernels();
template <bool kForHopper>
AdapterKernels adapter_kernels();
template <bool kForHopper>
CodedKernels coded_kernels();
template <bool kForHopper>
DraftKernels draft_kernels();

struct KernelSet {
  const char* name = nullptr;
  bool overlaps_launches = false;
  Kernel<PackArguments> scale_rows, pack;
  Kernel<EmbedArguments> embed;
  Kernel<ElementwiseArguments> elementwise;
  Kernel<MapArguments> map_elements;
  Kernel<SelectArguments> select_rows;
  Kernel<NormArguments> norm;
  Kernel<NarrowArguments> narrow;
  Kernel<MatvecArguments> matvec;
  std::array<Kernel<MatmulArguments>, 4>
      matmul;  // for tiles of 32, 64, 128 and 256 rows; the last may be null
  Kernel<PlainMatmulArguments> plain_matmul;
  Kernel<HeadsArguments> heads;
  FlashKernels attention;
  Kernel<SamplerArguments> survey_logits, gather_candidates, pick_token;
  MixerKernels mixers;
  ExpertKernels experts;
  AdapterKernels adapters;
  CodedKernels coded;
  DraftKernels drafts;
};

KernelSet ampere_kernels();  // runs on compute capability 8.0 and later
KernelSet hopper_kernels();  // runs on 9.0 alone

}  // namespace isotone::cuda
