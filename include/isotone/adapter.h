// A LoRA adapter: low-rank corrections that a request may add to a model's projections.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace isotone {

struct FloatTensor {
  std::vector<int64_t> shape;
  std::vector<float> values;  // row-major

  bool operator==(const FloatTensor&) const = default;
};

using NamedTensors = std::map<std::string, FloatTensor>;

// Never changed once made; copies share their data. Every failure throws isotone::Error.
class Adapter {
 public:
  // A folder in PEFT's format, or a GGUF file.
  explicit Adapter(const std::string& path);
  // From what config() and tensors() give. `name` is for error messages.
  Adapter(std::string config, NamedTensors tensors, std::string name = "adapter");

  // The text of PEFT's adapter_config.json.
  const std::string& config() const;
  // Named as in its file, such as base_model.model.model.layers.0.mlp.up_proj.lora_A.weight.
  const NamedTensors& tensors() const;
  const std::string& name() const;
  // 32 hexadecimal digits that stand for its content.
  const std::string& digest() const;
  // Writes it in PEFT's format. Each file appears whole or not at all.
  void save(const std::string& folder) const;

 private:
  friend class AdapterBinder;
  struct State;
  std::shared_ptr<const State> state_;
};

struct AdapterUse {
  Adapter adapter;
  float weight = 1;
};

}  // namespace isotone
#pragma GCC visibility pop
