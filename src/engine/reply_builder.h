// Turns new tokens into a reply, streaming its text on the way.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/job.h"
#include "engine/stop_texts.h"
#include "text/stream_decoder.h"

namespace isotone {

class ReplyBuilder {
 public:
  // Both references must outlive it. Without a tokenizer the reply has no text. `chat` says that the
  // reply starts a text of its own.
  ReplyBuilder(const GenerateOptions& options, const std::optional<Tokenizer>& tokenizer,
               std::vector<std::string> stops, bool chat);

  // False when this token ends the reply.
  bool add(NewToken& token);
  bool empty() const { return reply_.ids.empty(); }
  // `reason` counts unless a stop was met.
  Reply finish(FinishReason reason);

 private:
  void emit(const std::string& text);

  const GenerateOptions& options_;
  const std::optional<Tokenizer>& tokenizer_;
  std::optional<StreamDecoder> decoder_;
  StopTexts stops_;
  bool met_stop_id_ = false;
  Reply reply_;
};

}  // namespace isotone
