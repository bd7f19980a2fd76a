// One request inside the engine, in tokens alone, and what each row of logits does to it.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "engine/expert_load.h"
#include "engine/stopwatch.h"
#include "grammar/compiler.h"
#include "isotone/generation.h"
#include "sampling/sampler.h"
#include "schedule/scheduler.h"

namespace isotone {

struct TokenRequest {
  int max_tokens = 0;  // at least 1 to generate; 0 asks for logits instead
  sampling::Rule rule;
  std::vector<int32_t> stop_ids;
  std::shared_ptr<const grammar::Grammar> grammar;  // of the new tokens; null for any
  bool logprobs = false;
  int top = 0;
  bool profile = false;
};

struct NewToken {
  int32_t id = 0;
  bool is_stop = false;
  bool ends_grammar = false;  // its text counts, and the reply stops there because nothing may follow
  bool saw_nan = false;
  float logprob = 0;        // if asked for
  Diagnostics diagnostics;  // if asked for; without texts
};

struct Job {
  TokenRequest request;
  Sequence sequence;
  int generated = 0;
  std::vector<NewToken> unread;
  std::vector<float> logits;  // every row asked for, one after another
  size_t logits_filled = 0;
  Profile profile;
  GpuStats gpu;
  ExpertTally tally;
  std::vector<ExpertLoad> experts;  // once it has retired
  Stopwatch age;
  std::exception_ptr error;
  bool done = false;

  bool wants_logits() const { return request.max_tokens == 0; }
  // Picks a token from the logits after the sequence's last, and appends it.
  void sample(std::span<float> row, sampling::Sampler& sampler);
  // Appends a token, wherever it was picked.
  void accept(NewToken token);
  // Ends the job. Its pages cannot be trusted by another prompt.
  void fail(std::exception_ptr cause);
};

}  // namespace isotone
