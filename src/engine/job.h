// One request inside the engine, in tokens alone, and what each row of logits does to it.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "engine/draft/draft.h"
#include "engine/expert_tally.h"
#include "grammar/compiler.h"
#include "grammar/matcher.h"
#include "isotone/generation.h"
#include "program/executor.h"
#include "sampling/sampler.h"
#include "schedule/scheduler.h"

namespace isotone {

struct TokenRequest {
  int max_tokens = 0;  // 0 asks for logits instead, unless the prompt is to be scored
  sampling::Rule rule;
  sampling::Steering steering;
  std::vector<int32_t> stop_ids;
  std::shared_ptr<const grammar::Grammar> grammar;  // of the new tokens; null for any
  AdapterStack adapters;
  bool logprobs = false;
  int top = 0;
  bool score_prompt = false;
  bool profile = false;
};

struct NewToken {
  int32_t id = 0;
  bool in_prompt = false;  // with score_prompt, each of the prompt's tokens comes first
  bool is_stop = false;
  bool ends_grammar = false;  // its text counts, and the reply stops there because nothing may follow
  bool saw_nan = false;
  float logprob = 0;        // if asked for
  Diagnostics diagnostics;  // if asked for; without texts
};

// Turns a job's rows of logits into tokens. Only the caller that is stepping touches it, so it needs no lock.
struct Picker {
  std::optional<grammar::Matcher> matcher;
  int scored = 0;                // of the prompt's rows
  std::vector<NewToken> tokens;  // from the latest step
  std::exception_ptr error;
};

// Called after a step that gave logits, while the sequence still holds its blocks.
using CacheReader = std::function<void(Executor& executor, const StepSequence& sequence)>;

struct Job {
  TokenRequest request;
  Sequence sequence;
  int generated = 0;
  Picker picker;
  Draft draft;
  int drafted_tokens = 0;
  int accepted_tokens = 0;
  std::string draft_fault;  // draft.fault, for whoever has the lock
  std::vector<NewToken> unread;
  std::vector<float> logits;  // every row asked for, one after another
  size_t logits_filled = 0;
  CacheReader read_cache;
  Profile profile;
  GpuStats gpu;
  ExpertTally tally;
  std::vector<ExpertLoad> experts;  // once it has retired
  Stopwatch age;
  std::exception_ptr error;
  bool done = false;

  bool wants_logits() const { return request.max_tokens == 0 && !request.score_prompt; }
  // Whether a device's own sampler cannot serve it.
  bool needs_host() const;
  bool is_stop(int32_t id) const;
  // The token that a row gives after `text`, which is the sequence's tokens and perhaps guesses. `matcher`
  // has read the same.
  sampling::Pick draw(std::span<float> row, std::span<const int32_t> text, sampling::Sampler& sampler,
                      std::optional<grammar::Matcher>& matcher) const;
  // The text that the step's row comes after, if so many drafted rows come before it.
  std::span<const int32_t> text_before(int drafted) const;
  // Whether the step has a further row that counts, after so many tokens, of which this is the last.
  bool draft_goes_on(int picked, const NewToken& last) const;
  // Scores the prompt's rows, and picks a token from the one after the sequence's last, and one more for each
  // guess that proves right. Ids from `token_limit` on are padding. It changes only `picker`, and does not
  // throw.
  void pick(std::span<float> rows, size_t width, size_t token_limit, sampling::Sampler& sampler);
  // Hands on what pick() found, and then throws what it met.
  void accept_picked();
  // Appends a token, wherever it was picked.
  void accept(NewToken token);
  // Ends the job. Its pages cannot be trusted by another prompt.
  void fail(std::exception_ptr cause);
};

}  // namespace isotone
