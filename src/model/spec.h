// What a model computes, in terms that belong to no family and no file format.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "program/program.h"

namespace isotone {

class Family;

// For what GGUF states only by having or lacking a tensor.
enum class Presence { no, yes, as_stored };

// A layer norm has a bias; an RMS norm has none.
struct NormSpec {
  Norm::Kind kind = Norm::Kind::rms;
  float epsilon = 0;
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

struct RotarySpec {
  Rotary::Pairing pairing = Rotary::Pairing::halves;
  int dim = 0;  // the leading elements of a head that turn
  double theta = 0;
  std::variant<LinearScaling, BandedScaling, YarnScaling> scaling;
};

struct AttentionSpec {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  float scale = 1;
  int window = 0;  // 0 for none
  bool query_key_norm = false;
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

struct LayerSpec {
  AttentionSpec attention;
  FeedForwardSpec feed_forward;
};

struct ModelSpec {
  int width = 0;
  std::optional<int> vocabulary;  // unset where only the embedding's shape gives it
  int context_length = 0;
  bool learned_positions = false;
  Presence tied_head = Presence::no;
  NormSpec norm;
  std::vector<LayerSpec> layers;  // at least one
};

// Throws, naming the file and the key, on a setting that is missing, invalid or unsupported.
ModelSpec read_spec(const Family& family);

}  // namespace isotone
