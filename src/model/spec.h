// What a model computes, in terms that belong to no family and no file format.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "model/block_spec.h"
#include "model/layer_types.h"
#include "model/mixer_spec.h"
#include "model/plan.h"

namespace isotone {

class Family;

// Each alternative has a reader that spec.cpp calls, and a lower_branch() that layer.cpp includes.
using MixerSpec = std::variant<AttentionSpec, DeltaNetSpec, ConvolutionSpec>;
using AnyFeedForwardSpec = std::variant<FeedForwardSpec, ExpertsSpec>;

struct LayerSpec {
  LayerType type = LayerType::full_attention;
  MixerSpec mixer;
  AnyFeedForwardSpec feed_forward;
  LayerPlan plan;
};

// A second, narrow embedding for each layer, which a gate lets into the state after the feed-forward.
struct LayerInputSpec {
  int width = 0;
  Activation activation = Activation::silu;
};

struct ModelSpec {
  int width = 0;
  std::optional<int> vocabulary;        // unset where only the embedding's shape gives it
  std::optional<int> vocabulary_limit;  // the tables' further rows are dropped
  int context_length = 0;
  int context_in_use = 0;

  float embedding_multiplier = 1;
  bool embedding_transposed = false;
  bool learned_positions = false;
  int segments = 0;  // rows in the table of segment embeddings; 0 for none
  bool embedding_norm = false;

  NormSpec norm;
  BlockNorms block_norms;
  float residual_multiplier = 1;  // of every mixer's and feed-forward's output
  std::optional<LayerInputSpec> layer_inputs;
  bool layer_scales = false;      // each layer ends by multiplying the state by a stored number
  std::vector<LayerSpec> layers;  // at least one
  int prediction_layers = 0;      // stored after them, to draft further tokens; see prediction.h

  bool final_norm = true;
  bool head = true;  // without it, the result is the final hidden state
  Presence tied_head = Presence::no;
  bool ignore_stored_head = false;
  float logit_multiplier = 1;
  float logit_soft_cap = 0;
};

// `context` is the most positions that will be used, if that is known. Throws, naming the file and
// the key, on a setting that is missing, invalid or unsupported.
ModelSpec read_spec(const Family& family, std::optional<int> context);

}  // namespace isotone
