// From an example to the tokens that are learned. A prompt has exactly the tokens that serving gives it.
#pragma once

#include <vector>

#include "engine/reply/prompts.h"
#include "isotone/training.h"
#include "train/batch.h"

namespace isotone::training {

struct TokenLimits {
  int length = 0;
  std::string_view length_key;  // the setting to raise
  int vocabulary = 0;
};

// One sequence, or several where the template rewrites earlier turns, as by dropping their reasoning.
std::vector<TokenSequence> tokenize_example(const Prompts& prompts, const Example& example,
                                            const TokenLimits& limits);

}  // namespace isotone::training
