// Random choices that are the same with every standard library.
#pragma once

#include <cstdint>
#include <random>
#include <utility>

namespace isotone::learn {

using Draws = std::mt19937_64;

template <class Items>
void shuffle(Items& items, Draws& draws) {
  for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[draws() % left]);
}

}  // namespace isotone::learn
