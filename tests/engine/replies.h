// Seeded prompts and replies, for tests that compare one engine's with another's.
#pragma once

#include <cstdint>
#include <cstring>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "engine/engine.h"

namespace isotone {

using Ids = std::vector<int32_t>;
// The ids and log probabilities of a reply.
using Text = std::vector<std::pair<int32_t, float>>;

inline bool same_bits(std::span<const float> left, std::span<const float> right) {
  return left.size() == right.size() && std::memcmp(left.data(), right.data(), left.size_bytes()) == 0;
}

inline Ids random_ids(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Ids ids(count);
  for (int32_t& id : ids) id = static_cast<int32_t>(8 + random() % 56);
  return ids;
}

inline Ids joined(Ids first, const Ids& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline TokenRequest seeded_request(int tokens) {
  return {.max_tokens = tokens, .rule = {.temperature = 3, .seed = 5}, .logprobs = true};
}

inline void append(Text& text, std::span<NewToken> fresh) {
  for (const NewToken& token : fresh) text.emplace_back(token.id, token.logprob);
}

inline Text sample(Engine& engine, const Ids& prompt, int tokens, int* cached = nullptr,
                   const std::vector<int>& message_ends = {}) {
  Text text;
  const auto collect = [&](std::span<NewToken> fresh) {
    append(text, fresh);
    return true;
  };
  const Engine::Outcome outcome = engine.generate(prompt, seeded_request(tokens), collect, message_ends);
  if (cached != nullptr) *cached = outcome.cached_tokens;
  return text;
}

// As a Model has it, on the GPU if there is one or else on one thread, unless the settings say otherwise.
inline Engine shared_engine(const std::string& path, std::vector<Setting> settings = {},
                            const Warn& warn = warnings_of({})) {
  settings.insert(settings.begin(), {"engine.threads", "1"});
  const Config config = read_config({.settings = settings});
  const auto checkpoint = open_model(path);
  return Engine(make_shared_runtime(load_configured(*checkpoint, config.values()), *checkpoint, config, warn),
                warn);
}

// A dense model, one with window layers, and one with recurrent state.
inline const std::vector<std::string> kKindsOfModel{"fixtures/llama", "fixtures/gemma4", "fixtures/lfm2"};

}  // namespace isotone
