// The adapter that is being trained, kept in PEFT's names and layout whatever the model's format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/settings.h"
#include "isotone/adapter.h"
#include "model/adapter_binding.h"
#include "train/correction.h"

namespace isotone::training {

class Parameters {
 public:
  // Without `start`, a new adapter as the settings describe it, whose `up` matrices are zero.
  Parameters(const AdapterTargets& targets, const Settings& settings, const std::optional<Adapter>& start);

  NamedTensors& tensors() { return tensors_; }
  const NamedTensors& tensors() const { return tensors_; }
  int64_t bytes() const;
  Adapter adapter() const { return {config_, tensors_, "the trained adapter"}; }

  // The layers that it corrects, rising.
  std::vector<int> layers() const;
  // Zeros for the tensors of those layers, and of any module outside the layers.
  NamedTensors zero_gradients(const std::vector<int>& layers) const;
  // Views of the tensors and of `gradients`. Just those that it has are trained.
  Corrections corrections(size_t weights, NamedTensors& gradients) const;

 private:
  struct Module {
    AdapterModule place;
    std::string down;  // the tensors' names
    std::string up;
    float scale = 0;
  };

  void create(const std::vector<AdapterModule>& known, const std::string& base, const Settings& settings);

  std::string config_;
  NamedTensors tensors_;
  std::vector<Module> modules_;
};

// Views of an adapter that is only applied.
Corrections corrections_of(const BoundAdapter& adapter);

}  // namespace isotone::training
