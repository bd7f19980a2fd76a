// The kinds of operation in a program. Each reads values and weights, and writes at most one value.
// A value is f32 [rows, width]; only attention looks beyond its own row.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace isotone {

using ValueId = int32_t;   // index into Program::values
using WeightId = int32_t;  // index into Program::weights
constexpr int32_t kNone = -1;

// output[row] = table[the row's token or position]
struct Embed {
  enum class Index { token, position };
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

enum class Activation { silu, gelu_tanh, gelu_erf, relu };

// output = activation(input) * factor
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

// Causal attention of `queries`, [heads * head_dim], over the cache, the row's own position included.
// Query head h reads KV head h / (heads / kv_heads).
struct Attention {
  int cache_layer = 0;
  ValueId queries = kNone;
  float scale = 1;
  int window = 0;  // a row sees its last `window` positions; 0 for all
  ValueId output = kNone;
};

// output[i] = input[Step::output_rows[i]]
struct SelectOutputs {
  ValueId input = kNone;
  ValueId output = kNone;
};

using Action =
    std::variant<Embed, Norm, Matmul, Activate, GatedMatmul, Add, Rope, StoreKv, Attention, SelectOutputs>;

struct Operation {
  std::string id;  // unique and stable, such as "layer.3.query"
  Action action;
};

std::string_view kind_name(const Action& action);
std::vector<ValueId> inputs_of(const Action& action);
std::vector<WeightId> weights_of(const Action& action);
// kNone for an operation that writes only to the cache.
ValueId output_of(const Action& action);

}  // namespace isotone
