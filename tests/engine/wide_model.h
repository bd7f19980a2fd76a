// A random model that is wide enough for the formats whose blocks hold 256 values, as no fixture is.
#pragma once

#include <fmt/format.h>

#include <random>
#include <utility>
#include <vector>

#include "engine/scratch_folder.h"

namespace isotone {

// One layer: Llama's, or with `experts` Mixtral's.
inline void write_wide_model(const ScratchFolder& folder, int experts) {
  const char* const kind = experts == 0 ? R"("model_type": "llama", "architectures": ["LlamaForCausalLM"])"
                                        : R"("model_type": "mixtral", "architectures": ["MixtralForCausalLM"],
                                             "num_experts_per_tok": 2, "num_local_experts": )";
  folder.write("config.json", fmt::format(R"({{{}{}, "hidden_size": 256, "intermediate_size": 64,
      "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32,
      "vocab_size": 64, "max_position_embeddings": 1024, "rms_norm_eps": 1e-5, "rope_theta": 10000,
      "hidden_act": "silu", "tie_word_embeddings": true}})",
                                          kind, experts == 0 ? "" : std::to_string(experts)));
  std::mt19937 random(1);
  std::vector<std::string> entries;
  std::vector<float> values;
  const auto add = [&](const std::string& name, const std::vector<int>& shape) {
    const size_t begin = values.size();
    const bool norm = shape.size() == 1;
    values.resize(begin + static_cast<size_t>(shape[0]) * (norm ? 1 : shape[1]));
    for (float* value = &values[begin]; value != values.data() + values.size(); ++value)
      *value = static_cast<float>(random() % 2001) / 10000 + (norm ? 0.9F : -0.1F);
    entries.push_back(
        fmt::format(R"("model.{}.weight":{{"dtype":"F32","shape":[{}],"data_offsets":[{},{}]}})", name,
                    fmt::join(shape, ","), 4 * begin, 4 * values.size()));
  };
  add("embed_tokens", {64, 256});
  for (const char* norm : {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"})
    add(norm, {256});
  add("layers.0.self_attn.q_proj", {64, 256});
  add("layers.0.self_attn.k_proj", {32, 256});
  add("layers.0.self_attn.v_proj", {32, 256});
  add("layers.0.self_attn.o_proj", {256, 64});
  if (experts == 0) {
    add("layers.0.mlp.gate_proj", {64, 256});
    add("layers.0.mlp.up_proj", {64, 256});
    add("layers.0.mlp.down_proj", {256, 64});
  } else {
    add("layers.0.block_sparse_moe.gate", {experts, 256});
  }
  for (int expert = 0; expert < experts; ++expert) {
    const std::string name = fmt::format("layers.0.block_sparse_moe.experts.{}.", expert);
    add(name + "w1", {64, 256});
    add(name + "w2", {256, 64});
    add(name + "w3", {64, 256});
  }
  const std::string header = fmt::format("{{{}}}", fmt::join(entries, ","));
  const uint64_t length = header.size();
  folder.write("model.safetensors",
               std::string(reinterpret_cast<const char*>(&length), 8) + header +
                   std::string(reinterpret_cast<const char*>(values.data()), 4 * values.size()));
}

}  // namespace isotone
