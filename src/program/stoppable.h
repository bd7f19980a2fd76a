// What an executor may offer besides run(): a step that is given up once nobody wants it.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "program/executor.h"

namespace isotone {

class StoppableExecutor : public Executor {
 public:
  // Asks `wanted` before each kernel, and returns false as soon as that does. The step's own positions and
  // recurrent state are then spoilt, as after an error, and the executor stays usable.
  virtual bool run_while(const std::function<bool()>& wanted, const Step& step, std::span<float> result,
                         std::vector<KernelTiming>* timings) = 0;

  void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* timings) final {
    run_while([] { return true; }, step, result, timings);
  }
};

}  // namespace isotone
