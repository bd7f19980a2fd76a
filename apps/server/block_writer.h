// Gathers the pieces of one reply into blocks, each of text, of reasoning or of one call, as the Responses
// API and Anthropic's both do.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/generation.h"

namespace isotone::server {

class BlockWriter : public ReplyWriter {
 public:
  using ReplyWriter::ReplyWriter;

  void piece(int index, const Delta& delta, std::span<const ScoredToken> tokens) override;
  void done(int index, const Reply& reply, std::span<const ScoredToken> tokens) override;

 protected:
  struct Block {
    int index = 0;
    Delta::Kind kind = Delta::Kind::text;
    std::string text;  // so far; of a call, its arguments
    std::string call_id;
    std::string name;
  };

  virtual void open(const Block& block) = 0;
  virtual void extend(const Block& block, std::string_view text, std::span<const ScoredToken> tokens) = 0;
  // `whole` is false if the limit on tokens cut it off.
  virtual void close(const Block& block, bool whole) = 0;

  // Once it is done.
  const Reply& reply() const { return reply_; }

 private:
  void begin(const Delta& delta);

  std::optional<Block> block_;
  Reply reply_;
};

}  // namespace isotone::server
