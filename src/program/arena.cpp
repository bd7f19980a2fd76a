#include "program/arena.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"

namespace isotone {

ArenaPlan plan_arena(std::span<const Lifetime> lifetimes, int64_t alignment) {
  ArenaPlan plan;
  std::multimap<int64_t, Lifetime> alive;  // by offset
  for (const Lifetime& lifetime : lifetimes) {
    std::erase_if(alive, [&](const auto& entry) { return entry.second.last < lifetime.first; });
    int64_t offset = 0;
    for (const auto& [start, other] : alive) {
      if (start - offset >= lifetime.bytes) break;
      offset = std::max(offset, round_up(start + other.bytes, alignment));
    }
    alive.emplace(offset, lifetime);
    plan.offsets.push_back(offset);
    plan.bytes = std::max(plan.bytes, checked_add(offset, lifetime.bytes, "activations"));
  }
  return plan;
}

}  // namespace isotone
