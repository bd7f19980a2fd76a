// The memory that a step works in: its values, which share places when their lives do not overlap,
// and the kernels' scratch. It grows with the largest step so far.
#pragma once

#include <vector>

#include "backend/cuda/expert_scratch.h"

namespace isotone::cuda {

class Workspace {
 public:
  Workspace(Device& device, const Program& program, const Plan& plan);

  // Makes room for a step, and for the tokens of `steps` like it. The addresses below may change.
  void prepare(const StepView& step, int steps);

  // Null for kNone.
  Activations value(ValueId id) const;
  NarrowRows narrow_rows() const;
  float* partial_sums() const { return partial_sums_.data<float>(); }
  float* attention_partials() const { return attention_partials_.data<float>(); }
  // Counters that are zero between kernels.
  uint32_t* arrivals() const { return arrivals_.data<uint32_t>(); }
  const ExpertScratch& experts() const { return experts_; }
  // Without the step's own orders and status.
  SamplerArguments sampler() const;

 private:
  const Program& program_;
  int narrow_columns_;
  int partial_floats_;
  ValuePlaces places_;
  std::array<int, 2> capacity_{};
  bool selects_all_ = false;
  Buffer token_values_, output_values_, narrow_, partial_sums_, attention_partials_, arrivals_, surveys_,
      candidates_, sampled_;
  ExpertScratch experts_;
};

}  // namespace isotone::cuda
