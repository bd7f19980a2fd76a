// What the host hands to the kernels of a mixture of experts. A pair is a row and one of its experts.
#pragma once

#include "backend/cuda/kernels/arguments.h"

namespace isotone::cuda {

constexpr int kRouterWarps = 4;
constexpr int kRouterTileRows = 4;
constexpr int kRouterTileColumns = 8;

// A product in f32, whose input's width is a multiple of 4.
struct RouterArguments {
  Activations input, output;
  const float* weights = nullptr;
  const float* bias = nullptr;
  int rows = 0;
  bool normalises = false;  // divides by the input's root mean square; the norm's scale is in the weights
  float epsilon = 0;
};

// One pair. A row's are together, in order of expert.
struct Choice {
  int32_t expert = 0;
  float weight = 0;
  int32_t place = 0;  // its row in the values between the experts' products
};

// Up to so many experts are ranked in registers. More need 8 bytes of shared memory each, in whole multiples.
constexpr int kFewExperts = 128;

struct RouteArguments {
  Activations logits;
  Routing routing;
  const float* selection_bias = nullptr;
  const float* expert_scales = nullptr;
  Choice* choices = nullptr;
  unsigned long long* counts = nullptr;  // of the rows that have chosen each expert
};

// Consecutive places of one expert.
struct ExpertTile {
  int32_t expert = 0;
  int32_t first_place = 0;
  int32_t rows = 0;
};

struct TileList {
  ExpertTile* tiles = nullptr;
  int32_t* count = nullptr;
};

constexpr int kSmallExpertTile = 32;
constexpr int kLargeExpertTile = 128;
constexpr int kGroupThreads = 1024;
// An expert's first place is a multiple of this, at which the swizzle starts afresh.
constexpr int kPlaceMultiple = 8;

struct GroupArguments {
  Choice* choices = nullptr;
  int pairs = 0;
  int experts = 0;
  int most_small_rows = 0;  // of those left over from an expert's large tiles; more get another large one
  TileList small_tiles, large_tiles;
};

// Where the experts' weights lie. Without a list they follow one another from the matrix's addresses. With
// one, each lies so many bytes from those addresses, or is absent: a launch then leaves its pairs alone.
struct ExpertShifts {
  static constexpr int64_t kAbsent = INT64_MIN;
  const int64_t* bytes = nullptr;  // by expert
};

// `source` has a row for each row of the step or, as the input of the last product, for each place.
struct PairNarrowArguments {
  RowSource source;
  NarrowRows output;
  const Choice* choices = nullptr;
  int active = 0;
  int pairs = 0;
  ExpertShifts shifts;  // for the input of the last product
};

// What joins an expert's first two products.
struct Gate {
  Activation activation = Activation::silu;
  bool is_clamped = false;
  ClampedGate clamp;
};

// In the products below, the one part holds every expert, each filled up to whole bands, and so does its
// bias. `panels` and `bands` are those of one expert.
struct ExpertMatmulArguments {
  MatmulArguments matmul;
  Gate gate;
  TileList list;
  ExpertShifts shifts;
};

// The most pieces of work in a block, each of them one segment of one expert's panel.
constexpr int kMostExpertTasks = 64;

struct ExpertMatvecArguments {
  Product product;
  Gate gate;
  RowSource source;
  const Choice* choices = nullptr;
  int active = 0;
  int ring_bytes = 0;
  ExpertShifts shifts;  // none that is chosen is absent
};

// The weights and the bias hold one expert after another.
struct PlainExpertArguments {
  StoredMatrix weights;
  const float* bias = nullptr;
  Activations input, output;
  const Choice* choices = nullptr;
  int pairs_per_row = 1;  // of the input
  ExpertShifts shifts;
};

// gates = gate(gates, factors), in place.
struct GateArguments {
  Activations gates, factors;
  Gate gate;
  const Choice* choices = nullptr;
  ExpertShifts shifts;
};

struct CombineArguments {
  Activations input, output;
  const float* residual = nullptr;  // has the output's stride
  const Choice* choices = nullptr;
  int active = 0;
};

}  // namespace isotone::cuda
