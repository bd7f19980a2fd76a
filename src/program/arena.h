// Places buffers in one allocation, so that those never alive together share memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace isotone {

// A buffer that is in use from kernel `first` to kernel `last`, both included.
struct Lifetime {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct ArenaPlan {
  std::vector<int64_t> offsets;  // one for each lifetime
  int64_t bytes = 0;
};

// `lifetimes` are in order of `first`.
ArenaPlan plan_arena(std::span<const Lifetime> lifetimes, int64_t alignment);

}  // namespace isotone
