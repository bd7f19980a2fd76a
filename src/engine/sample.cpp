// Sampling from logits that the caller supplies, by the path that a request's own logits take.
#include <algorithm>

#include "base/fail.h"
#include "engine/model_state.h"
#include "engine/reply/request.h"

namespace isotone {

int32_t Model::sample(std::span<const float> logits, std::span<const int32_t> prompt,
                      std::span<const int32_t> reply, const GenerateOptions& options) const {
  const Engine& engine = state_->engine();
  const int vocabulary = state_->info.vocabulary;
  if (std::ssize(logits) != vocabulary)
    fail_usage("there are {} logits, but the model's vocabulary has {}", logits.size(), vocabulary);
  const Settings settings = request_settings(state_->config, options);
  check_token_ids(settings, vocabulary);
  Job job{.request = make_request(settings, state_->prompts->text(), /*chat=*/false),
          .generated = static_cast<int>(reply.size())};
  std::vector<int32_t>& text = job.sequence.tokens;
  text.assign(prompt.begin(), prompt.end());
  text.insert(text.end(), reply.begin(), reply.end());
  if (!text.empty()) engine.check_tokens(text, 0);

  std::optional<grammar::Matcher> matcher;
  if (const auto grammar = completion_grammar(options.schema, state_->grammars)) {
    matcher.emplace(grammar, job.request.stop_ids);
    for (const int32_t id : reply) {
      if (!matcher->advance(id)) fail_usage("the reply breaks the schema at token id {}", id);
    }
  }
  std::vector<float> row(logits.begin(), logits.begin() + std::min(vocabulary, engine.token_limit()));
  sampling::Sampler sampler;
  return job.draw(row, text, sampler, matcher).id;
}

}  // namespace isotone
