// Requests with the replies of a plain run, for the tests of each source of drafts.
#pragma once

#include <gtest/gtest.h>

#include "engine/draft/drafters.h"
#include "engine/replies.h"
#include "isotone/model.h"

namespace isotone {

inline constexpr int kContext = 192;

struct Case {
  Ids prompt;
  TokenRequest request;
  Text reply;  // of the plain run
};

inline DraftOptions always(std::unique_ptr<Drafter> drafter, int tokens = 5) {
  return {.most_tokens = tokens, .adapts = false, .drafter = std::move(drafter)};
}

// Each case starts at the first token of the one before, so they share steps.
inline std::vector<Text> run_together(Engine& engine, std::span<const Case> cases) {
  if (cases.empty()) return {};
  std::optional<std::vector<Text>> later;
  Text text;
  const Engine::Outcome outcome =
      engine.generate(cases[0].prompt, cases[0].request, [&](std::span<NewToken> fresh) {
        append(text, fresh);
        if (!text.empty() && !later) later = run_together(engine, cases.subspan(1));
        return true;
      });
  EXPECT_EQ(outcome.draft_fault, "");
  later->insert(later->begin(), text);
  return *later;
}

inline void expect_plain_replies(Engine& engine, std::span<const Case> cases) {
  const std::vector<Text> replies = run_together(engine, cases);
  for (size_t index = 0; index < cases.size(); ++index)
    EXPECT_EQ(replies[index], cases[index].reply) << index;
}

inline Runtime runtime_of(const LoadedModel& model, const std::string& device = "",
                          DType kv_type = DType::f16) {
  return make_runtime(model, {.context = kContext, .sequences = 2},
                      {.device = device,
                       .threads = 1,
                       .quantize = kv_type == DType::f32 ? "f32" : "",
                       .kv_type = kv_type == DType::f32 ? "f32" : "f16"},
                      warnings_of({}));
}

inline Model load_with_draft(const std::string& draft, const std::string& name = "fixtures/llama",
                             std::vector<Setting> settings = {}) {
  settings.insert(settings.begin(),
                  {{"engine.threads", "1"}, {"speculative.draft", draft}, {"speculative.adaptive", "false"}});
  return Model(name, {.settings = settings});
}

inline void expect_same(const Reply& reply, const Reply& plain) {
  EXPECT_EQ(std::tie(reply.text, reply.ids, reply.logprobs, reply.finish_reason),
            std::tie(plain.text, plain.ids, plain.logprobs, plain.finish_reason));
  EXPECT_EQ(plain.stats.drafted_tokens, 0);
}

}  // namespace isotone
