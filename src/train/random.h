// Random numbers that are the same on every machine, which the standard distributions are not.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace isotone::training {

// The SplitMix64 generator.
class Random {
 public:
  // Each `stream` of a seed gives other numbers.
  Random(uint64_t seed, uint64_t stream) : state_(seed) { state_ = next() ^ stream; }

  uint64_t next() {
    uint64_t x = state_ += 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  }

  // From -1 to under 1.
  float uniform() { return static_cast<float>(next() >> 40) * 0x1p-23F - 1; }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[next() % left]);
  }

 private:
  uint64_t state_;
};

}  // namespace isotone::training
