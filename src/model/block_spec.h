// The parts that most layers are made of: norms, attention and a dense feed-forward.
#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "program/program.h"

namespace isotone {

// For what GGUF states only by having or lacking a tensor.
enum class Presence { no, yes, as_stored };

// A layer norm has a bias; an RMS norm has none.
struct NormSpec {
  Norm::Kind kind = Norm::Kind::rms;
  float epsilon = 0;
  float weight_offset = 0;  // added to each stored weight
};

// Every pair turns `factor` times more slowly.
struct LinearScaling {
  double factor = 1;
};

// Pairs that turn fewer than `low_turns` times within the original context are slowed by `factor`,
// those that turn more than `high_turns` times are kept, and those between are blended.
struct BandedScaling {
  double factor = 1;
  int original_context = 0;
  double low_turns = 1;
  double high_turns = 4;
};

// YaRN: the same idea, blended by the pair's index, and with a magnitude that sharpens attention.
struct YarnScaling {
  double factor = 1;
  int original_context = 0;
  double beta_slow = 1;
  double beta_fast = 32;
  bool truncate = true;  // the blend starts and ends at whole pairs
  double magnitude = 1;
};

// LongRoPE: each pair has a factor of its own, from one list for short contexts or another for long.
struct ListedScaling {
  int original_context = 0;
  bool long_context = false;
  std::vector<float> factors;  // empty where a tensor holds them
  double magnitude = 1;
};

struct RotarySpec {
  Rotary::Pairing pairing = Rotary::Pairing::halves;
  int dim = 0;          // the leading elements of a head that form pairs
  int still_pairs = 0;  // the last of those pairs, which do not turn
  double theta = 0;
  std::variant<LinearScaling, BandedScaling, YarnScaling, ListedScaling> scaling;
  std::string_view divisors;  // a part whose tensor, if the checkpoint has it, slows each pair
};

struct AttentionSpec {
  enum class QueryKeyNorm { none, each_head, whole };

  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  float scale = 1;
  float soft_cap = 0;  // 0 for none
  int window = 0;      // as Attention::window
  bool causal = true;
  bool sinks = false;
  QueryKeyNorm query_key_norm = QueryKeyNorm::none;
  bool value_norm = false;  // of each head, without weights
  // Each head's queries are followed by as many gates, whose sigmoids multiply the head's output.
  bool output_gate = false;
  bool head_gate = false;  // the same with one gate for each head, from a projection of its own
  // The key projection gives the values too. Where the file decides, it lacks a value projection.
  Presence keys_are_values = Presence::no;
  std::optional<int> shared_kv_layer;  // the earlier layer whose keys and values this one reads
  std::optional<RotarySpec> rotary;
  Presence input_bias = Presence::no;  // of queries, keys and values
  Presence output_bias = Presence::no;
};

struct FeedForwardSpec {
  int width = 0;
  Activation activation = Activation::silu;
  bool gated = false;
  Presence bias = Presence::no;
};

}  // namespace isotone
