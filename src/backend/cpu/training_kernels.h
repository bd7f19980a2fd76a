// What the backward pass needs beyond a KernelSet, built for each instruction set in the same way.
// Strides count elements. Kernels run on one thread, allocate nothing and never throw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "backend/cpu/kernel_set.h"

namespace isotone::cpu {

// sums[row, column] (+)= the sum over i of left[row, i] * right[i, column], as one chain of fused
// multiply-adds in order of i. So its bits do not depend on how rows, columns or depth are cut.
struct DenseProduct {
  const float* left = nullptr;
  int64_t left_stride = 0;
  int64_t left_step = 1;  // from one i to the next
  const float* right = nullptr;
  int64_t right_stride = 0;
  float* sums = nullptr;
  int64_t sums_stride = 0;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  bool add = false;
};

// A pair product multiplies 16-bit integers two at a time, at up to twice the speed of f32. Weights are
// scaled by the largest in their row, and activations by the largest in their stretch, to at most
// kPairLimit, so that a stretch's sum is exact in 32 bits.
constexpr int kPairStretch = 256;
constexpr float kPairLimit = 2896;

// One stretch of one token's activations.
struct PairInput {
  uint32_t words[kPairStretch / 2];
  float step;
};

// One stretch of the weights of sixteen outputs. The spare line keeps panels out of each other's cache sets.
struct alignas(kCacheLine) PairPanel {
  uint32_t words[kPairStretch / 2 + 1][16];
};

// Rows of a file's matrix, to be fetched while something else is computed.
struct UpcomingRows {
  const std::byte* start = nullptr;
  int64_t stride = 0;
  int bytes = 0;  // of each
  int rows = 0;
};

// sums[token, output] (+)= one stretch's integer sum, times the token's step and any of the output's.
struct PairProduct {
  const PairPanel* panels = nullptr;
  int panel_count = 0;  // even
  int pairs = 0;
  const PairInput* inputs = nullptr;
  int tokens = 0;
  const float* output_steps = nullptr;
  float* sums = nullptr;
  int64_t sums_stride = 0;
  bool add = false;
  UpcomingRows upcoming;
};

// Columns [first, first + count) of some rows as a file holds them. `first` is a multiple of kChunk.
struct RowPatch {
  DType type = DType::f32;
  const std::byte* start = nullptr;  // of the first row
  int64_t row_bytes = 0;
  int rows = 0;
  int first = 0;
  int count = 0;
};

struct PairKernels {
  // `factors` is optional, and multiplies the values first.
  void (*encode)(const float* values, const float* factors, int count, PairInput* input);
  // Each makes the panels of one stretch, with each row multiplied by its entry in `inverse_steps`.
  // The first, for the transposed product, has the patch's columns as outputs. The second has the rows of
  // a packed float matrix, of which it takes blocks [first_block, first_block + blocks).
  void (*from_rows)(const RowPatch& patch, const float* inverse_steps, PairPanel* panels);
  void (*from_panel)(DType type, const std::byte* panel, int first_block, int blocks,
                     const float* inverse_steps, PairPanel* out);
  void (*multiply)(const PairProduct& job);
};

// The logarithm of a softmax's denominator is highest + log(total).
struct SoftmaxSum {
  float highest = 0;
  float total = 0;
};

struct AdamStep {
  float gradient_scale = 1;
  float first_decay = 0;
  float second_decay = 0;
  float keep = 1;          // of the parameter
  float rate = 0;          // with the first moment's bias correction
  float second_scale = 1;  // the root of the second's
  float epsilon = 0;
};

// A gradient is added to `sums`. Optional arrays may be null.
struct TrainingKernels {
  void (*multiply)(const DenseProduct& job);
  // To f32, with the bits of decode(). Each row is padded with zeros to a multiple of kChunk.
  void (*widen)(const RowPatch& patch, float* values, int64_t stride);
  float (*largest_magnitude)(const float* values, int count);
  const PairKernels* pairs;  // null where they would be no faster than f32

  // In place. A sink is one more score, which has no place in the result.
  SoftmaxSum (*softmax)(float* scores, int count, const float* sink);
  // Turns the gradient of the probabilities into that of the scores, in place.
  void (*softmax_gradient)(const float* probabilities, float* gradient, int count);
  void (*activation_gradient)(Activation activation, const float* input, const float* factor,
                              const float* gradient, int count, float* sums);
  void (*norm_gradient)(const Norm& norm, const float* input, const float* scale, const float* gradient,
                        int count, float* sums);
  void (*adam)(const AdamStep& step, const float* gradient, int count, float* first, float* second,
               float* parameters);
};

// For a set that this processor can run.
const TrainingKernels& find_training_kernels(const std::string& name);

const TrainingKernels& portable_training_kernels();
#if defined(__x86_64__)
const TrainingKernels& avx2_training_kernels();
const TrainingKernels& avx512_training_kernels();
#elif defined(__aarch64__)
const TrainingKernels& neon_training_kernels();
#endif

}  // namespace isotone::cpu
