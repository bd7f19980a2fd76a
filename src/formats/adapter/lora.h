// What an adapter's settings and tensors mean: for each module of the base model, two matrices and a scale.
#pragma once

#include <string>
#include <vector>

#include "isotone/adapter.h"

namespace isotone {

constexpr int kMaxLoraRank = 1024;

// The tensors must outlive it.
struct Lora {
  struct Module {
    std::string name;                   // model.layers.3.mlp.up_proj, or blk.3.ffn_up
    const FloatTensor* down = nullptr;  // [rank, inputs]
    const FloatTensor* up = nullptr;    // [outputs, rank]
    float scale = 0;
  };

  std::vector<Module> modules;
  std::string base_model;         // as its maker named it; may be empty
  std::string gguf_architecture;  // empty for PEFT's names
  // Every module of the base whose name ends with one of these has been adapted.
  std::vector<std::string> targets;
};

// Throws, naming `source`, for anything but plain LoRA with finite values.
Lora read_lora(const std::string& config, const NamedTensors& tensors, const std::string& source);

// Whether `ending` is the whole name, or its end from a dot on.
bool module_matches(std::string_view name, std::string_view ending);

}  // namespace isotone
