// Sums gradients over short slices of work, until there are enough for one optimiser step.
#pragma once

#include <cstdint>

#include "isotone/adapter.h"

#pragma GCC visibility push(default)
namespace isotone {

class UpdateBuffer {
 public:
  struct Update {
    NamedTensors gradients;  // sums; divide them by `tokens` for the mean
    int64_t tokens = 0;
  };

  // `gradients` are of the total loss of `tokens` tokens, and need not have the names that earlier ones had.
  // Throws, and adds nothing, if a shape has changed since the last reset or a value is not finite.
  void add(NamedTensors gradients, int64_t tokens);
  int64_t tokens() const { return update_.tokens; }
  // Hands over the sums, and starts again from none.
  Update flush();
  // Forgets the sums and the shapes.
  void reset();

 private:
  Update update_;
  std::map<std::string, std::vector<int64_t>> shapes_;
};

}  // namespace isotone
#pragma GCC visibility pop
