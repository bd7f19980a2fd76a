// AdamW with clipping, as PyTorch defines them. A tensor without a gradient sits the step out.
#pragma once

#include "isotone/update_buffer.h"
#include "train/workers.h"

namespace isotone::training {

class Optimiser {
 public:
  struct Options {
    double rate = 0;
    double weight_decay = 0;
    double clip_norm = 0;  // 0 for none
  };

  // Gives the length of the mean gradient, before clipping.
  double step(Workers& workers, const Options& options, const UpdateBuffer::Update& update,
              NamedTensors& parameters);

  // For each parameter that has had a step: NAME.first, NAME.second and NAME.decays.
  NamedTensors& state() { return state_; }

 private:
  NamedTensors state_;
};

}  // namespace isotone::training
