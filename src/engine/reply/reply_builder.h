// Turns new tokens into a reply, streaming its pieces on the way.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/job.h"
#include "engine/reply/stop_texts.h"
#include "text/reply/parser.h"
#include "text/stream_decoder.h"

namespace isotone {

class ReplyBuilder {
 public:
  // What it refers to must outlive it. Without a tokenizer the reply has no text. Stops are looked for in
  // the text alone, and not in reasoning or calls.
  ReplyBuilder(const GenerateOptions& options, const std::optional<Tokenizer>& tokenizer,
               std::vector<std::string> stops, const ReplySyntax& syntax, std::span<const int32_t> prompt);

  // False when this token ends the reply.
  bool add(NewToken& token);
  bool empty() const { return reply_.ids.empty(); }
  // `reason` counts unless a stop was met.
  Reply finish(FinishReason reason);

 private:
  void add_pieces(const std::vector<ReplyPiece>& pieces);
  void add_text(const std::string& text);
  void emit(const Delta& delta) const;

  const GenerateOptions& options_;
  const std::optional<Tokenizer>& tokenizer_;
  const ReplySyntax& syntax_;
  std::span<const int32_t> prompt_;
  std::optional<StreamDecoder> decoder_;
  ReplyParser parser_;
  StopTexts stops_;
  bool met_stop_id_ = false;
  Reply reply_;
};

}  // namespace isotone
