// What OpenAI's chat completions and completions share: a list of choices, whole or in chunks.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/generation.h"

namespace isotone::server {

// read_sampling(), and the fields that only these two routes have.
Generation read_choices(Call& call);

class ChoicesWriter : public ReplyWriter {
 public:
  void finish() override;

 protected:
  // `kind` is the `object` of the response, or of each chunk.
  ChoicesWriter(Call& call, const Generation& generation, std::string_view id_prefix, std::string_view kind);

  // Each takes the route's own fields of a choice, and the tokens that they cover.
  void send_chunk(int index, JsonText choice, std::span<const ScoredToken> tokens);
  // Sends the last chunk of a choice, or keeps the whole of it.
  void end_choice(int index, JsonText choice, std::span<const ScoredToken> tokens, const Reply& reply);
  // The tokens that no chunk has covered yet are gathered here, for each reply.
  std::vector<ScoredToken>& gather(int index, std::span<const ScoredToken> tokens);

  const Generation& generation() const { return generation_; }
  const Model& model() const { return call().generator().model; }

 private:
  JsonText envelope(const JsonText& choices) const;
  void add_ids(JsonText& choice, std::span<const ScoredToken> tokens) const;

  const Generation& generation_;
  JsonText head_;
  bool streams_usage_;
  bool returns_ids_;
  std::vector<std::vector<ScoredToken>> gathered_;
  std::vector<JsonText> choices_;
  JsonText stats_;  // of the first reply
};

}  // namespace isotone::server
