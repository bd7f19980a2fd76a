// The one request that every route for text is translated to, and the way its replies come back.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "server/call.h"

namespace isotone::server {

struct Generation {
  std::vector<Message> messages;              // a chat, or else
  std::vector<std::vector<int32_t>> prompts;  // raw ones
  GenerateOptions options;                    // without callbacks
  int choices = 1;                            // for each prompt; each has the seed after the last one's
  bool stream = false;
};

// Writes replies in one route's format. It is called from one thread at a time. `index` counts replies,
// prompt by prompt, and the pieces of different replies may alternate.
class ReplyWriter {
 public:
  explicit ReplyWriter(Call& call) : call_(call) {}
  virtual ~ReplyWriter() = default;

  // The whole request is valid, so a stream may begin.
  virtual void start(int prompt_tokens) = 0;
  // `tokens` are those since the reply's last piece.
  virtual void piece(int index, const Delta& delta, std::span<const ScoredToken> tokens) = 0;
  virtual void done(int index, const Reply& reply, std::span<const ScoredToken> tokens) = 0;
  // One of these two comes last. The call's usage is complete by then.
  virtual void finish() = 0;
  virtual void fail(const HttpError& error) { call_.fail(error); }

 protected:
  Call& call() const { return call_; }

 private:
  Call& call_;
};

// Call it when all the request's fields have been read.
void generate(Call& call, const Generation& generation, ReplyWriter& writer);

}  // namespace isotone::server
