// The kinds of operation in a program. Each reads values and weights, and writes at most one value.
// A value is f32 [rows, width]; only attention and the recurrent operations look beyond their own row.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensor/dtype.h"

namespace isotone {

using ValueId = int32_t;   // index into Program::values
using WeightId = int32_t;  // index into Program::weights
constexpr int32_t kNone = -1;

// output[row] = table[the row's token, position or segment]
struct Embed {
  enum class Index { token, position, segment };
  WeightId table = kNone;
  Index index = Index::token;
  ValueId output = kNone;
};

// Normalises each run of `scale`'s width within a row: the whole row, or each head.
struct Norm {
  enum class Kind { rms, layer };
  Kind kind = Kind::rms;
  ValueId input = kNone;
  WeightId scale = kNone;  // f32 [1, width of a run]
  WeightId bias = kNone;   // optional, the same shape
  float epsilon = 0;
  ValueId output = kNone;
};

// output = (input x weight^T + bias) + residual
struct Matmul {
  ValueId input = kNone;
  WeightId weight = kNone;   // [output width, input width], any type
  WeightId bias = kNone;     // optional, f32 [1, output width]
  ValueId residual = kNone;  // optional; set by fuse()
  ValueId output = kNone;
};

enum class Activation { silu, gelu_tanh, gelu_erf, relu, sigmoid, tanh, identity };

// output = activation(input) * factor. Of a narrower input, each element applies to a run of the factor.
struct Activate {
  Activation activation = Activation::silu;
  ValueId input = kNone;
  ValueId factor = kNone;  // optional
  ValueId output = kNone;
};

// output = activation(input x gate^T) * (input x up^T), with both weights of one type. Made by fuse().
struct GatedMatmul {
  Activation activation = Activation::silu;
  ValueId input = kNone;
  WeightId gate = kNone;
  WeightId up = kNone;
  ValueId output = kNone;
};

// output = left + right
struct Add {
  ValueId left = kNone;
  ValueId right = kNone;
  ValueId output = kNone;
};

// output = input * factor and then, with a cap, soft_cap * tanh(output / soft_cap)
struct Scale {
  ValueId input = kNone;
  float factor = 1;
  float soft_cap = 0;  // 0 for none
  ValueId output = kNone;
};

// Rounds each element to a float type.
struct Cast {
  ValueId input = kNone;
  DType type = DType::f16;
  ValueId output = kNone;
};

// Keeps columns [first, first + width) of each run of `period` columns.
struct Slice {
  ValueId input = kNone;
  int first = 0;
  int width = 0;
  int period = 0;  // 0 for the whole row
  ValueId output = kNone;
};

// Rotates the leading pairs of each head by the row's position.
struct Rope {
  ValueId input = kNone;
  int head_dim = 0;
  int rotary = 0;  // index into Program::rotaries
  ValueId output = kNone;
};

// Writes each row's keys and values, [kv_heads * head_dim], to the cache at the row's position.
struct StoreKv {
  int cache_layer = 0;  // index into Program::cache_layers
  ValueId keys = kNone;
  ValueId values = kNone;
};

// Attention of `queries`, [heads * head_dim], over the cache, the row's own position included.
// Query head h reads KV head h / (heads / kv_heads). Several may read one cache layer.
struct Attention {
  int cache_layer = 0;
  ValueId queries = kNone;
  float scale = 1;
  int window = 0;  // a row sees the positions less than `window` away from its own; 0 for all
  // Without it a row also sees the later rows of its sequence, all of which must be in the step.
  bool causal = true;
  float soft_cap = 0;      // a scaled score s becomes soft_cap * tanh(s / soft_cap); 0 for none
  WeightId sinks = kNone;  // optional, f32 [1, heads]: one more score for each head, with no value
  ValueId output = kNone;
};

// Causal convolution of each channel with its own earlier inputs, which are zero before position 0:
// output = activation(bias + sum over i of taps[i] * input[position - (tap count - 1) + i])
struct Convolve {
  ValueId input = kNone;
  WeightId taps = kNone;  // f32 [tap count, channels]
  WeightId bias = kNone;  // optional, f32 [1, channels]
  Activation activation = Activation::identity;
  int state_layer = kNone;  // index into Program::state_layers; set by Program::add
  ValueId output = kNone;
};

// The gated delta rule, a token at a time. For each value head, with q and k scaled to unit length
// (epsilon 1e-6 under the root) and q further by 1 / sqrt(key_dim), and a state S that starts at zero:
//   S *= exp(decay_rate * softplus(decay_input + decay_bias))
//   S += k (sigmoid(write_input) * (v - S^T k))^T
//   output = S^T q
struct DeltaNet {
  // Which key head value head h reads.
  enum class Sharing {
    grouped,  // h / (value_heads / key_heads)
    tiled,    // h % key_heads
  };
  ValueId input = kNone;         // queries and keys, each [key_heads * key_dim], then values
  ValueId decay_input = kNone;   // [value_heads]
  ValueId write_input = kNone;   // [value_heads]
  WeightId decay_rates = kNone;  // f32 [1, value_heads], negative
  WeightId decay_bias = kNone;   // f32 [1, value_heads]
  int key_heads = 0;
  int key_dim = 0;
  int value_heads = 0;
  int value_dim = 0;
  Sharing sharing = Sharing::grouped;
  int state_layer = kNone;  // set by Program::add
  ValueId output = kNone;   // [value_heads * value_dim]
};

// How a row's router logits choose its experts and weigh them. The `active` experts with the highest
// score plus selection bias are chosen, ties going to the lower index.
struct Routing {
  enum class Scoring { softmax, sigmoid };
  int active = 0;
  Scoring scoring = Scoring::softmax;
  WeightId selection_bias = kNone;  // optional, f32 [1, experts]
  bool normalise = true;            // divide the chosen scores by their sum plus `epsilon`
  float epsilon = 0;
  float scale = 1;                 // multiplies every weight
  WeightId expert_scales = kNone;  // optional, f32 [1, experts]: multiplies each expert's weight
};

// down(activation(gate(x)) * up(x)), each a product with an optional f32 bias.
struct Expert {
  WeightId gate = kNone;
  WeightId up = kNone;
  WeightId down = kNone;
  WeightId gate_bias = kNone;
  WeightId up_bias = kNone;
  WeightId down_bias = kNone;
};

// Replaces activation(g) * u by g' * sigmoid(slope * g') * (u' + 1), where g' = min(g, limit) and u'
// is u clamped to +-limit.
struct ClampedGate {
  float limit = 0;
  float slope = 1;
};

// output = the weighted outputs of the row's chosen experts, added in order of their index.
struct Experts {
  ValueId input = kNone;
  ValueId router_logits = kNone;  // [experts.size()]
  Routing routing;
  std::vector<Expert> experts;  // all with the same shapes and types
  Activation activation = Activation::silu;
  std::optional<ClampedGate> clamped;
  ValueId output = kNone;
};

// output[i] = input[Step::output_rows[i]]
struct SelectOutputs {
  ValueId input = kNone;
  ValueId output = kNone;
};

using Action = std::variant<Embed, Norm, Matmul, Activate, GatedMatmul, Add, Rope, StoreKv, Attention,
                            SelectOutputs, Scale, Cast, Slice, Convolve, DeltaNet, Experts>;

struct Operation {
  std::string id;  // unique and stable, such as "layer.3.query"
  Action action;
  // For a Matmul, GatedMatmul or Experts, these replace the executor's options.
  std::optional<bool> f32_activations;
  std::string kernel_set;
};

std::string_view kind_name(const Action& action);
std::vector<ValueId> inputs_of(const Action& action);
void replace_input(Action& action, ValueId from, ValueId to);
std::vector<WeightId> weights_of(const Action& action);
// kNone for an operation that writes only to the cache.
ValueId output_of(const Action& action);

}  // namespace isotone
