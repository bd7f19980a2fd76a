// The makings of an adapter for every projection of a model.
#pragma once

#include <random>

#include "engine/model_state.h"

namespace isotone {

inline constexpr const char* kConfig =
    R"({"peft_type": "LORA", "lora_alpha": 4, "base_model_name_or_path": "tiny/base"})";

inline NamedTensors random_tensors(const Model& model, uint32_t seed) {
  std::mt19937 random(seed);
  NamedTensors tensors;
  for (const AdapterModule& module : ModelAccess::state(model)->binder().targets().peft_modules()) {
    tensors["base_model.model." + module.names[0] + ".lora_A.weight"].shape = {2, module.columns};
    tensors["base_model.model." + module.names[0] + ".lora_B.weight"].shape = {module.rows, 2};
  }
  for (auto& [name, tensor] : tensors) {
    tensor.values.resize(tensor.shape[0] * tensor.shape[1]);
    for (float& value : tensor.values) value = static_cast<float>(random() % 201) / 500 - 0.2F;
  }
  return tensors;
}

}  // namespace isotone
