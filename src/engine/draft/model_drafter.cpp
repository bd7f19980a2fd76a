// Guesses from a smaller model, which reads each job's text as far as it is asked about.
#include <algorithm>
#include <map>
#include <utility>

#include "engine/draft/drafters.h"
#include "engine/draft/guesser.h"

namespace isotone {
namespace {

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(Runtime runtime, int token_limit) : guesser_(std::move(runtime), token_limit) {}

  // A long prompt is read a chunk a call, and gets no guess until it is through.
  void suggest(std::span<Job* const> jobs, std::span<Suggestion> next) override {
    std::map<const Sequence*, size_t> asked;
    for (size_t index = 0; index < jobs.size(); ++index) {
      if (std::ssize(jobs[index]->draft.text) > guesser_.context()) {
        forget(*jobs[index]);
      } else {
        asked[&follow(*jobs[index])] = index;
      }
    }
    Scheduler& scheduler = guesser_.scheduler();
    for (int64_t rows = 0; !asked.empty() && rows < scheduler.options().chunk;) {
      const Plan& plan = scheduler.plan();
      if (plan.parts.empty()) return;
      rows += std::ssize(plan.tokens);
      std::vector<const Job*> drawing;
      for (const Plan::Part& part : plan.parts) {
        const auto found = asked.find(part.sequence);
        if (part.outputs > 0) drawing.push_back(found == asked.end() ? nullptr : jobs[found->second]);
      }
      const std::span<const Suggestion> suggestions = guesser_.run(plan, drawing);
      for (const Plan::Part& part : plan.parts) {
        while (part.sequence->state.snapshots() > 1) part.sequence->state.drop_snapshot();
        if (part.outputs == 0) continue;
        if (const auto entry = asked.extract(part.sequence))
          next[entry.mapped()] = suggestions[part.first_output];
      }
    }
  }

  void forget(const Job& job) override {
    if (const auto entry = sequences_.extract(&job)) guesser_.scheduler().remove(entry.mapped());
    cached_.erase(&job);
  }

  int unread(const Job& job) override {
    const auto [cached, is_new] = cached_.try_emplace(&job);
    if (is_new) cached->second = guesser_.scheduler().find(job.sequence.tokens).resumable;
    const auto own = sequences_.find(&job);
    const int read = own != sequences_.end() && own->second.running ? own->second.computed : cached->second;
    return std::max(job.sequence.length() - read, 0);
  }

 private:
  // Gives the job's sequence the job's text.
  Sequence& follow(const Job& job) {
    const auto [entry, is_new] = sequences_.try_emplace(&job);
    Sequence& sequence = entry->second;
    if (is_new) guesser_.scheduler().add(sequence);
    const std::span<const int32_t> text = job.draft.text;
    const int common = common_length(sequence.tokens, text.first(text.size() - 1));
    if (common < sequence.length()) sequence.rewind(common);
    sequence.tokens.insert(sequence.tokens.end(), text.begin() + common, text.end());
    sequence.first_output = sequence.length() - 1;
    // State that cannot be cut back returns here from a wrong guess.
    sequence.snapshot_at = {job.draft.known()};
    return sequence;
  }

  Guesser guesser_;
  std::map<const Job*, Sequence> sequences_;  // their pages go before the scheduler's pool does
  std::map<const Job*, int> cached_;          // positions of each that earlier texts had left in the cache
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(Runtime runtime, int token_limit) {
  return std::make_unique<ModelDrafter>(std::move(runtime), token_limit);
}

}  // namespace isotone
