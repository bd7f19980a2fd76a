#include "server/generation.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

namespace isotone::server {
namespace {

class Run {
 public:
  Run(Call& call, const Generation& generation, ReplyWriter& writer)
      : call_(call),
        model_(call.generator().model),
        choice_(call.choice()),
        generation_(generation),
        writer_(writer),
        prefilled_(std::max<size_t>(generation.prompts.size(), 1)),
        seed_(generation.options.seed) {}

  void all() {
    const int prompts = static_cast<int>(prefilled_.size());
    const int replies = prompts * generation_.choices;
    for (int prompt = 0; replies > 1 && prompt < prompts; ++prompt) check(prompt);
    call_.site.workers.share(replies, [this](int index) { one(index); });
    if (error_) return writer_.fail(*error_);
    if (!call_.abandoned()) writer_.finish();
  }

 private:
  Reply ask(int prompt, GenerateOptions& options) const {
    options.adapters = choice_.adapters;
    return generation_.prompts.empty() ? model_.chat(generation_.messages, options)
                                       : model_.complete(generation_.prompts[prompt], options);
  }

  // Finds a mistake in any prompt before the first reply begins, and learns the model's choice of seed.
  void check(int prompt) {
    GenerateOptions options = generation_.options;
    options.max_tokens = 0;
    options.score_prompt = false;
    options.seed = seed_;
    seed_ = ask(prompt, options).seed;
  }

  void one(int index) {
    std::atomic<bool>& prefilled = prefilled_[index / generation_.choices];
    // Later choices wait, so that the first one's count of cached tokens is that of the request.
    if (index % generation_.choices > 0) prefilled.wait(false);
    try {
      if (!unwanted()) reply(index, prefilled);
    } catch (const std::exception&) {
      const std::lock_guard lock(mutex_);
      if (!error_) error_ = call_.current_error();
      failed_ = true;
    }
    release(prefilled);
  }

  void reply(int index, std::atomic<bool>& prefilled) {
    const int choice = index % generation_.choices;
    std::vector<ScoredToken> tokens;  // since the last piece
    GenerateOptions options = generation_.options;
    if (seed_) options.seed = *seed_ + choice;
    options.cancelled = [this] { return unwanted(); };
    options.on_start = [this](int prompt_tokens) {
      const std::lock_guard lock(mutex_);
      if (!call_.accepted.exchange(true)) writer_.start(prompt_tokens);
    };
    options.on_token = [&](const ScoredToken& token) {
      if (release(prefilled) && index == 0) call_.site.metrics.add_first_token(call_.seconds());
      tokens.push_back(token);
    };
    options.on_delta = [&](const Delta& delta) {
      const std::lock_guard lock(mutex_);
      if (delta.kind == Delta::Kind::reasoning) call_.usage.reasoning += std::ssize(tokens);
      writer_.piece(index, delta, tokens);
      tokens.clear();
    };
    const Reply result = ask(index / generation_.choices, options);

    const std::lock_guard lock(mutex_);
    call_.usage.generated += result.stats.generated_tokens;
    if (choice == 0) {
      call_.usage.prompt += result.stats.prompt_tokens;
      call_.usage.cached += result.stats.cached_tokens;
    }
    if (!unwanted()) writer_.done(index, result, tokens);
  }

  // Whether this was the first time.
  static bool release(std::atomic<bool>& prefilled) {
    if (prefilled.exchange(true)) return false;
    prefilled.notify_all();
    return true;
  }

  bool unwanted() const { return failed_ || call_.abandoned(); }

  Call& call_;
  const Model& model_;
  const ModelChoice& choice_;
  const Generation& generation_;
  ReplyWriter& writer_;
  std::vector<std::atomic<bool>> prefilled_;  // for each prompt
  std::optional<uint32_t> seed_;
  std::mutex mutex_;
  std::optional<HttpError> error_;
  std::atomic<bool> failed_ = false;
};

}  // namespace

void generate(Call& call, const Generation& generation, ReplyWriter& writer) {
  call.check_fields();
  Run(call, generation, writer).all();
}

}  // namespace isotone::server
