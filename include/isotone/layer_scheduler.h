// Picks the layers that a step trains, before its backward pass, which can then stop at the lowest.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "isotone/adapter.h"

#pragma GCC visibility push(default)
namespace isotone {

// The first whole number between dots in a tensor's name, such as 3 in model.layers.3.mlp.up_proj.weight.
std::optional<int> layer_in_name(std::string_view name);

class LayerScheduler {
 public:
  struct Options {
    int layers = 0;
    int max_active = 0;
    // One choice in this many gives a place to the layer that has waited longest, so none waits for
    // more than `layers` times as many.
    int probe_period = 4;
    float decay = 0.75F;  // the share of a layer's score that a new gradient leaves in place
  };

  explicit LayerScheduler(const Options& options);

  // In rising order: layers that have no score yet, and then those with the highest. Ties go to the later.
  std::vector<int> choose();
  // Moves each layer's score towards the root mean square of its gradients. A tensor of no layer is
  // skipped. Throws, and changes nothing, if a value is not finite.
  void observe(const NamedTensors& gradients);
  void reset();

  // All that it remembers, and the way to go on from there.
  NamedTensors state() const;
  void restore(const NamedTensors& state);

 private:
  Options options_;
  std::vector<float> scores_;  // infinite until observed
  std::vector<int> waits_;     // choices since each was last chosen
  int since_probe_ = 0;
};

}  // namespace isotone
#pragma GCC visibility pop
