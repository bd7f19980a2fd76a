// A captured graph of launches for each shape of step that recurs.
#pragma once

#include <functional>
#include <map>

#include "backend/cuda/step_table.h"

namespace isotone::cuda {

class Graphs {
 public:
  explicit Graphs(Device& device) : device_(device) {}

  // Has the effect of launch_all(), which launches the same kernels whenever the shape is the same.
  // Returns how many submissions that took.
  int64_t launch(const StepShape& shape, const std::function<void()>& launch_all);

 private:
  using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  Graph capture(const std::function<void()>& launch_all);

  Device& device_;
  int64_t moves_ = 0;  // of the device's buffers, when the graphs were captured
  int64_t captured_launches_ = 0;
  std::map<StepShape, Graph> graphs_;  // null for a shape seen once
};

}  // namespace isotone::cuda
