#include "server/logprobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace isotone::server {
namespace {

// JSON has no infinity, and OpenAI writes this instead.
constexpr float kImpossible = -9999;

float finite(float logprob) { return std::isfinite(logprob) ? logprob : kImpossible; }

// The candidates' ids and log-probabilities. The token's own among them has the same bits as its `logprob`.
std::vector<std::pair<int32_t, float>> candidates_of(const ScoredToken& token) {
  const std::vector<Diagnostics::Candidate>& top = token.diagnostics.top;
  if (top.empty()) return {};
  const auto own =
      std::find_if(top.begin(), top.end(), [&](auto& candidate) { return candidate.id == token.id; });
  const double known_logit = own == top.end() ? top[0].logit : own->logit;
  const double known_logprob = own == top.end() ? std::log(double{top[0].probability}) : token.logprob;
  std::vector<std::pair<int32_t, float>> candidates;
  for (const Diagnostics::Candidate& candidate : top) {
    const double logprob = std::min(known_logprob + (candidate.logit - known_logit), 0.0);
    candidates.emplace_back(candidate.id, finite(static_cast<float>(logprob)));
  }
  return candidates;
}

// Different tokens have different names, since they are keys in the older format.
std::string name_of(const std::string& bytes, int32_t id) {
  if (bytes.empty()) return fmt::format("token_id:{}", id);
  if (is_utf8(bytes)) return bytes;
  std::string name = "bytes:";
  for (const unsigned char byte : bytes) name += fmt::format("\\x{:02x}", byte);
  return name;
}

JsonText entry(const Model& model, int32_t id, float logprob) {
  const std::string bytes = bytes_of(model, id);
  return object({{"token", name_of(bytes, id)},
                 {"logprob", finite(logprob)},
                 {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}});
}

}  // namespace

std::string bytes_of(const Model& model, int32_t id) {
  return model.info().has_tokenizer ? model.token_bytes(id) : "";
}

JsonText logprob_entries(const Model& model, std::span<const ScoredToken> tokens) {
  JsonText entries = list();
  for (const ScoredToken& token : tokens) {
    JsonText top = list();
    for (const auto& [id, logprob] : candidates_of(token)) top.push(entry(model, id, logprob));
    entries.push(entry(model, token.id, token.logprob).add("top_logprobs", top));
  }
  return entries;
}

void LogprobColumns::add(const Model& model, const ScoredToken& token, size_t offset, bool scored) {
  const std::string own_name = name_of(bytes_of(model, token.id), token.id);
  std::vector<std::pair<int32_t, float>> candidates = candidates_of(token);
  if (std::none_of(candidates.begin(), candidates.end(),
                   [&](auto& other) { return other.first == token.id; })) {
    candidates.emplace_back(token.id, finite(token.logprob));
  }
  JsonText top = object();
  std::vector<std::string> names;
  for (const auto& [id, logprob] : candidates) {
    // A vocabulary may spell one text with two tokens, and the likelier keeps the name.
    const std::string name = name_of(bytes_of(model, id), id);
    names.push_back(std::count(names.begin(), names.end(), name) == 0 ? name : name_of("", id));
    top.add(names.back(), logprob);
  }
  tokens_.push(own_name);
  logprobs_.push(scored ? JsonText(finite(token.logprob)) : nullptr);
  tops_.push(scored ? top : nullptr);
  offsets_.push(offset);
}

JsonText LogprobColumns::json() const {
  return object({{"tokens", tokens_},
                 {"token_logprobs", logprobs_},
                 {"top_logprobs", tops_},
                 {"text_offset", offsets_}});
}

}  // namespace isotone::server
