// A source of guesses that takes time to ask: a smaller model, or the model's own prediction layer.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace isotone {

struct Job;

struct Suggestion {
  int32_t id = -1;        // -1 for none
  float probability = 0;  // in the drafter's own opinion
};

// Used from one thread at a time.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Gives the token that would follow each job's draft.text, which it draws as the job would.
  virtual void suggest(std::span<Job* const> jobs, std::span<Suggestion> next) = 0;
  // The job has ended, or must start afresh here.
  virtual void forget(const Job& job) = 0;
  // How many of the job's tokens it must read before it can go on from them.
  virtual int unread(const Job& /*job*/) { return 0; }

  // If above zero, it goes on only from the model's hidden states, of this width, and from its own guesses.
  virtual int hidden_width() const { return 0; }
  // Gets the hidden states from which the job's latest tokens were picked, a row for each.
  virtual void observe(const Job& /*job*/, std::span<const float> /*hidden*/) {}
};

struct DraftOptions {
  int most_tokens = 0;               // for a sequence in a step; 0 for no speculation
  bool adapts = true;                // or else every guess is verified, whatever it costs
  std::unique_ptr<Drafter> drafter;  // null for look-up alone
};

}  // namespace isotone
