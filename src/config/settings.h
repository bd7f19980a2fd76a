// The value of every setting, and its default. config/schema.cpp gives each its key and its range.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace isotone {

constexpr int kMaxContext = 1 << 24;

// A setting whose entries have a reader of their own.
struct JsonList {
  std::string text = "[]";
};

// Likewise. Its members are set one by one, and a null among them is kept.
struct JsonObject {
  std::string text = "{}";
};

// Written as a number of bytes, or with K, M, G or T for a power of 1,024.
struct ByteSize {
  int64_t bytes = 0;
};

// Token ids, each once, and a number for each.
using TokenNumbers = std::vector<std::pair<int32_t, float>>;

struct Settings {
  std::string device;  // empty for the fastest present
  std::optional<int> threads;
  std::optional<int> chunk;
  std::optional<int> mixed_chunk;
  int max_sequences = 64;
  std::string quantize;  // empty to keep the stored types

  std::optional<ByteSize> memory;
  std::optional<ByteSize> memory_reserve;
  std::optional<ByteSize> gpu_memory;
  std::optional<int> gpu_layers;
  bool large_weights = true;
  double large_weights_ratio = 0.9;
  std::optional<int> head_chunk_rows;

  std::optional<ByteSize> expert_cache_bytes;
  std::string expert_policy = "frequency";
  JsonList pinned_experts;

  bool speculate = true;
  std::string draft = "lookup";
  int draft_tokens = 16;
  bool adapt_drafts = true;

  std::vector<std::string> adapters;  // each PATH or PATH:WEIGHT

  double temperature = 1;
  int top_k = 50;
  double top_p = 0.95;
  double min_p = 0;
  double repetition_penalty = 1;
  int repetition_penalty_window = 100;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  TokenNumbers logit_bias;
  double greedy_threshold = 0.01;
  std::optional<uint32_t> seed;
  std::vector<std::string> stop;
  std::vector<int32_t> stop_token_ids;
  bool ignore_eos = false;
  std::optional<int> max_tokens;
  bool profile = false;
  std::string embedding_mode;  // empty for the model's own

  std::optional<bool> add_bos;
  std::optional<bool> add_eos;
  std::optional<bool> add_space_prefix;
  std::optional<bool> chat_template;

  std::optional<int> context;
  std::string kv_type = "f16";
  std::string kv_layout = "paged";
  std::string tiering_mode = "off";
  int hot_window = 1024;
  int page_size = 64;
  std::optional<int> cache_positions;
  std::string cache_directory;  // empty for none
  int cache_directory_mib = 10240;

  std::string activation_type = "f16";
  std::string kernel_path;  // empty for the fastest
  std::string kernel_path_mode = "locked";
  std::string on_incompatible = "error";

  std::optional<bool> normalise_expert_weights;
  JsonObject model_overrides;
  JsonObject pipeline;
  JsonList patch_set;
  JsonList patch_remove;
  JsonList patch_add;

  int lora_rank = 16;
  double lora_alpha = 32;
  std::vector<std::string> lora_targets;  // empty for every projection
  double learning_rate = 5e-4;
  double weight_decay = 0;
  double clip_norm = 1;
  int train_batch = 4;
  int epochs = 2;
  int max_example_tokens = 2048;
  double held_out_share = 0.1;
  std::optional<uint32_t> train_seed;
  std::optional<int> max_active_layers;
  std::string layer_choice = "top";

  // Only a GPU reads the rest.
  int batch_size = 4;
  int readback_interval = 1;
  std::string stop_check_mode = "batch";
  std::optional<int> ring_tokens = 1;
  std::optional<int> ring_stop = 1;
  std::optional<int> ring_staging = 1;
  bool disable_command_batching = false;
  bool disable_multi_token_decode = false;
  bool keep_f32_weights = false;
  bool prefer_f16_tables = true;
  bool widening = true;
  double widening_threshold = 65500;
};

}  // namespace isotone
