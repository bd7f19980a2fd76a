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

// A bias of this size bans or forces its token.
constexpr float kFullBias = 100;

// What only the host can do to a row of logits. It comes after the repetition penalty.
struct Steering {
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::vector<std::pair<int32_t, float>> bias;  // each id once

  // How often each id is among the reply's first `tallied` tokens, by id. A pick counts only the rest.
  std::vector<std::pair<int32_t, int>> tally;
  size_t tallied = 0;

  bool penalises() const { return presence_penalty != 0 || frequency_penalty != 0; }
  // Takes the reply's next token into the tally.
  void count(int32_t id);
  bool empty() const { return !penalises() && bias.empty(); }
};

// Holds only scratch space, so one sampler serves every sequence in turn.
class Sampler {
 public:
  // Picks new token number `n` of a sequence whose tokens so far are `history`. The logits are
  // changed meanwhile, and put back. `mask` is as for select_best(). Throws when no candidate is left.
  Pick pick(std::span<float> logits, const Rule& rule, std::span<const int32_t> history, uint32_t n,
            const Steering& steering = {}, std::span<const uint64_t> mask = {});

 private:
  void penalise_and_mask(std::span<float> logits, const Rule& rule, std::span<const int32_t> history);
  void steer(std::span<float> logits, const Steering& steering, std::span<const int32_t> reply);
  std::span<const uint64_t> narrow_to_forced(std::span<const float> logits, const Steering& steering,
                                             std::span<const uint64_t> mask);
  int32_t draw(std::span<const float> logits, const Rule& rule, uint32_t n);

  std::vector<Candidate> candidates_;
  std::vector<std::pair<int32_t, float>> originals_;  // for each id, the first is the model's own
  std::vector<int> counts_;                           // by id; zeros between picks
  std::vector<uint64_t> forced_;
};

[[noreturn]] void fail_no_candidate();

}  // namespace isotone::sampling
