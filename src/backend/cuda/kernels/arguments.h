// What the host hands to each kernel. Every pointer is to GPU memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cuda/kernels/layout.h"
#include "program/operation.h"
#include "program/step.h"
#include "sampling/arithmetic.h"

namespace isotone::cuda {

// f32 rows. The stride is a multiple of 8, and what lies beyond the width is undefined.
struct Activations {
  float* data = nullptr;
  int stride = 0;
  int width = 0;
};

// What kernels report back, after each step.
struct Status {
  uint32_t rescaled_rows = 0;
  int32_t overflowed_layer = 0;  // one more than the first layer whose cache overflowed
};

// A row with a magnitude above `threshold` gets a power-of-two scale before it is narrowed to f16.
struct Guard {
  float threshold = 0;
  Status* status = nullptr;
};

// Leaves a row as it is when `scale` is null.
struct Normaliser {
  const float* scale = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  bool centres = false;
};

// Rows as GGUF stores them.
struct StoredMatrix {
  const uint8_t* data = nullptr;
  DType type = DType::f32;
  int block_values = 1;
  int block_bytes = 4;
  int rows = 0;
  int columns = 0;
};

// Rows as layout.h describes them.
struct PackedMatrix {
  uint8_t* tiles = nullptr;
  float* row_scales = nullptr;  // what undoes each row's power of two
  DType type = DType::f16;
  int panels = 0;  // that hold rows; the last band is filled up with zeros
  int tiles_per_panel = 0;
  int tile_bytes = 0;
  int tile_chunks = 0;
};

struct PackArguments {
  StoredMatrix source;
  PackedMatrix packed;
  int first_row = 0;  // of `packed`, where `source` goes; a multiple of kBandRows
};

// One row of a step.
struct RowPlace {
  int32_t token = 0;  // or -1 - i, for entry i of the tokens sampled while running ahead
  int32_t position = 0;
  int32_t first_block = 0;     // where its sequence starts in the step's list of blocks
  int32_t first_partial = -1;  // the slot of its first segment's attention, if the segments are split up
};

// One sequence of a step.
struct SequencePlace {
  float* state = nullptr;  // its slot of recurrent state
  int32_t first_row = 0;
  int32_t rows = 0;
  int32_t first_position = 0;
  int32_t saved_count = 0;
  float* const* saved = nullptr;  // slots for the state before each of the last so many rows
};

// More about a row, for the programs that need it.
struct RowOrigin {
  int32_t sequence = 0;
  int32_t segment = 0;
};

struct EmbedArguments {
  StoredMatrix stored;  // read unless its data is null
  PackedMatrix packed;
  const RowPlace* places = nullptr;
  const int32_t* sampled = nullptr;
  const RowOrigin* origins = nullptr;
  Embed::Index index = Embed::Index::token;
  Activations output;
};

// output = activation(left) * right, or left + right.
struct ElementwiseArguments {
  Activations left, right, output;
  bool adds = false;
  Activation activation = Activation::silu;
  int run = 1;  // elements of the output for each of `left`
};

// Slices, scales, caps and rounds, as the operations of those names do. The defaults do nothing.
struct MapArguments {
  Activations input, output;
  int first = 0;
  int kept = 1;
  int period = 1;
  float factor = 1;
  float soft_cap = 0;
  DType type = DType::f32;
};

struct SelectArguments {
  Activations input, output;
  const int32_t* rows = nullptr;
};

constexpr int kRowThreads = 512;

struct NormArguments {
  Activations input, output;
  Normaliser norm;
};

// Swizzled f16 rows, each to be multiplied by its scale.
struct NarrowRows {
  uint16_t* data = nullptr;
  float* scales = nullptr;
  int capacity = 0;  // rows in a strip
};

// The input of a product, before it is normalised and narrowed.
struct RowSource {
  Activations input;
  Normaliser norm;
  Guard guard;
  int padded_columns = 0;
};

struct NarrowArguments {
  RowSource source;
  NarrowRows output;
};

struct ProductPart {
  PackedMatrix weights;
  const float* bias = nullptr;
  const float* residual = nullptr;  // has the output's stride
  Activations output;
};

constexpr int kMaxParts = 3;

// Up to three matrices times one input. Each segment of columns is summed from zero, 16 columns at
// a time, and the segments are added left to right.
struct Product {
  ProductPart parts[kMaxParts];
  int panels = 0;  // of all parts
  int bands = 0;
  int rows = 0;
  int padded_columns = 0;
  int segment_columns = 0;
  int segments = 0;
  bool gated = false;  // even rows are the gate, and odd rows what it multiplies
  Activation activation = Activation::silu;
};

constexpr int kMatvecWarps = kRowThreads / 32;
constexpr int kMatvecRows = 4;
constexpr int kMatvecSlots = 2;       // tiles in flight for each warp; more read memory less quickly
constexpr int kMatvecRowPadding = 8;  // puts the rows in different banks

struct MatvecArguments {
  Product product;
  RowSource source;
  int ring_bytes = 0;  // of shared memory, for each warp's weights
};

constexpr int kMaxSlots = 16;

// How many strips of 64 columns share a slot of the input ring.
constexpr int matmul_strips(int tile_rows) { return tile_rows == 32 ? 4 : 1; }
constexpr int matmul_threads(int tile_rows) { return tile_rows >= 128 ? 384 : 320; }

struct MatmulArguments {
  Product product;
  NarrowRows input;
  int input_slots = 0;
  int weight_slots = 0;
  int weight_slot_bytes = 0;
  // When these are set, each segment goes to a thread block of its own.
  float* partial_sums = nullptr;
  uint32_t* arrivals = nullptr;
};

constexpr int kPlainRows = 16;

struct PlainMatmulArguments {
  StoredMatrix weights;
  StoredMatrix up;  // with this, `weights` is a gate
  Activation activation = Activation::silu;
  const float* bias = nullptr;
  const float* residual = nullptr;
  Activations input, output;
  int rows = 0;
};

// One layer of the cache. A block holds, for each head, swizzled keys and then swizzled values.
struct CacheView {
  std::byte* const* blocks = nullptr;  // the step's list
  int64_t layer_offset = 0;            // bytes into a block
  int layer = 0;
  int kv_heads = 0;
  int padded_dim = 0;
  bool is_f32 = false;
};

// A value whose heads are normalised and then rotated; either may be left out.
struct HeadSource {
  Activations input;
  Normaliser norm;
  const float* frequencies = nullptr;
  int pairs = 0;
  bool halves = false;
  float magnitude = 1;
};

// Writes `heads` heads of `queries` to `output`, and cache.kv_heads heads of keys and values to the cache.
struct HeadsArguments {
  HeadSource queries, keys;
  Activations values, output;
  CacheView cache;
  const RowPlace* places = nullptr;
  int heads = 0;
  int head_dim = 0;
  Status* status = nullptr;
};

// Consecutive rows of one sequence, against all of their keys or against one segment.
struct AttentionTask {
  int32_t first_row = 0;
  int32_t rows = 0;
  int32_t first_position = 0;
  int32_t first_block = 0;     // as in RowPlace
  int32_t settled_blocks = 0;  // leading blocks that this step does not write
  int32_t segment = -1;        // or -1 for all
  int32_t segments = 0;        // slots of partial results for each row
  int32_t first_partial = 0;   // as in RowPlace, for the first row
};

struct TaskList {
  const AttentionTask* tasks = nullptr;
  int32_t count = 0;
};

// The most pairs of a row and a query head in a task.
constexpr int kSmallTaskQueries = 16;
constexpr int kLargeTaskQueries = 128;
constexpr int kSmallAttentionThreads = 160;
constexpr int kLargeAttentionThreads = 384;
constexpr int kFoldThreads = 256;
// A partial result is a head's sums, then its maximum and total, padded to this many floats more.
constexpr int kPartialExtra = 4;

struct AttentionArguments {
  Activations queries, output;
  CacheView cache;
  Guard guard;
  const RowPlace* places = nullptr;
  const TaskList* list = nullptr;
  float* partials = nullptr;
  int head_dim = 0;
  int group = 0;  // query heads for each KV head
  int window = 0;
  float scale = 1;
  int slots = 0;
  // Only the varied and the plain kernels read these.
  float soft_cap = 0;
  const float* sinks = nullptr;
  const RowOrigin* origins = nullptr;  // set if a row sees the later rows of its sequence
  const SequencePlace* sequences = nullptr;
};

// The state is the last inputs, oldest first: [tap_count - 1, channels].
struct ConvolveArguments {
  Activations input, output;
  const float* taps = nullptr;
  const float* bias = nullptr;
  int tap_count = 0;
  Activation activation = Activation::identity;
  const RowOrigin* origins = nullptr;
  const SequencePlace* sequences = nullptr;
  int64_t state_offset = 0;  // floats into a slot
};

constexpr int kDeltaThreads = 256;
constexpr int kUsualKeyDim = 128;
constexpr int kWidestKeyDim = 4096;
// How many lanes share a column of a delta net's state.
constexpr int delta_lanes(int key_dim) { return key_dim <= kUsualKeyDim ? 8 : 32; }

// The state is [value_heads, value_dim, key_dim rounded up to a multiple of 4].
struct DeltaNetArguments {
  DeltaNet op;
  Activations input, decay_input, write_input, output;
  const float* decay_rates = nullptr;
  const float* decay_bias = nullptr;
  const SequencePlace* sequences = nullptr;
  int64_t state_offset = 0;
};

// What the sampler writes to the host's memory for one row of logits.
struct DrawResult {
  uint64_t total_weight = 0;  // of the finite logits, relative to `best`
  float best = 0;             // these two are from before the penalty
  float logit = 0;
  int32_t id = -1;  // -1 when no candidate is finite
  int32_t saw_nan = 0;
  Status status;
};

// How to sample one row of logits.
struct DrawOrder {
  sampling::Rule rule;
  uint32_t n = 0;
  int32_t penalised_count = 0;
  int32_t stop_count = 0;
  int32_t sampled_index = 0;           // where the token goes, among those sampled while running ahead
  const int32_t* penalised = nullptr;  // written as RowPlace::token is
  const int32_t* stop_ids = nullptr;
  DrawResult* result = nullptr;
};

constexpr int kSamplerSlices = 64;
constexpr int kSliceThreads = 256;
constexpr int kPickThreads = 1024;

// What the sampler's kernels tell each other about one row of logits.
struct Survey {
  uint64_t best_ranks[kSamplerSlices * kSliceThreads / 32];  // of each warp's share of the logits
  float best_logits[kSamplerSlices * kSliceThreads / 32];    // before the penalty
  int32_t saw_nan[kSamplerSlices];
  unsigned long long total_weight;
  uint64_t best_rank;
  float best_logit;
  uint32_t candidates;
};

struct SamplerArguments {
  Activations logits;
  const DrawOrder* orders = nullptr;
  int32_t* sampled = nullptr;
  Survey* surveys = nullptr;
  uint64_t* candidates = nullptr;  // ranks, [outputs, logits.width]
  const Status* status = nullptr;
  // The flag that halts later steps, how many outputs have stopped, and a flag for each. May be null.
  int32_t* stops = nullptr;
};

}  // namespace isotone::cuda
