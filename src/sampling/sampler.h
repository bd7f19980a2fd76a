// From a row of logits to a token, by the steps that sampling/arithmetic.h defines.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "sampling/arithmetic.h"
#include "sampling/candidates.h"

namespace isotone::sampling {

struct Pick {
  int32_t id = 0;
  bool saw_nan = false;
};

// Holds only scratch space, so one sampler serves every sequence in turn.
class Sampler {
 public:
  // Picks new token number `n` of a sequence whose tokens so far are `history`. The logits are
  // changed meanwhile, and put back. Throws when no candidate is finite.
  Pick pick(std::span<float> logits, const Rule& rule, std::span<const int32_t> history, uint32_t n);

 private:
  void penalise_and_mask(std::span<float> logits, const Rule& rule, std::span<const int32_t> history);
  int32_t draw(std::span<const float> logits, const Rule& rule, uint32_t n);

  std::vector<Candidate> candidates_;
  std::vector<std::pair<int32_t, float>> originals_;
};

[[noreturn]] void fail_no_candidate();

}  // namespace isotone::sampling
