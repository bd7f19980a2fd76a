// Log-probabilities in OpenAI's two formats.
#pragma once

#include <span>
#include <string>

#include "isotone/model.h"
#include "server/json_text.h"

namespace isotone::server {

// Empty for a model without a tokenizer.
std::string bytes_of(const Model& model, int32_t id);

// For chat completions and responses: a list of {token, logprob, bytes, top_logprobs}.
JsonText logprob_entries(const Model& model, std::span<const ScoredToken> tokens);

// For completions: four lists with an item for each token.
class LogprobColumns {
 public:
  // `offset` counts characters. Nothing predicts the first token of a prompt, so that is not `scored`.
  void add(const Model& model, const ScoredToken& token, size_t offset, bool scored);
  JsonText json() const;

 private:
  JsonText tokens_ = list();
  JsonText logprobs_ = list();
  JsonText tops_ = list();
  JsonText offsets_ = list();
};

}  // namespace isotone::server
