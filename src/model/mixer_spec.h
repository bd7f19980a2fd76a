// What can stand in a layer for attention, and for the dense feed-forward.
#pragma once

#include <optional>

#include "model/block_spec.h"

namespace isotone {

// A convolution over queries, keys and values, the gated delta rule, and a gated norm of each head.
struct DeltaNetSpec {
  int taps = 0;
  Activation activation = Activation::silu;  // after the convolution
  int key_heads = 0;
  int key_dim = 0;
  int value_heads = 0;
  int value_dim = 0;
  DeltaNet::Sharing sharing = DeltaNet::Sharing::grouped;
  bool rates_are_logarithms = false;  // a decay rate is -exp(the stored number)
};

// output_gate * convolution(input_gate * value), where all three are projections of the input.
struct ConvolutionSpec {
  int taps = 0;
  Presence bias = Presence::no;  // of the convolution and of every projection
};

struct ExpertsSpec {
  int count = 0;
  int width = 0;
  Routing routing;  // without its weights
  Presence selection_bias = Presence::no;
  bool bias = false;  // of the router and of every projection
  Activation activation = Activation::silu;
  std::optional<ClampedGate> clamped;
  bool interleaved = false;  // in a tensor that holds both, the gate's and the up rows alternate
  int shared_width = 0;      // of an expert that every token passes, weighed by a gate of its own; 0 for none
  // Runs beside the experts. Then each of the two has norms of its own, and so has the router.
  std::optional<FeedForwardSpec> dense;
};

}  // namespace isotone
