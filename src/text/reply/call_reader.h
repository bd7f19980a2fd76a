// Reads one block of calls, from just after its opening marker, as its text arrives.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/syntax.h"
#include "text/reply/tag_reader.h"
#include "text/reply/value_reader.h"

namespace isotone {

class CallReader {
 public:
  // `syntax` must outlive it. `opening` is the text that was taken for the block's start.
  CallReader(const ReplySyntax& syntax, std::string opening)
      : style_(*syntax.calls), tools_(syntax.tools), loose_text_(std::move(opening)) {}

  // Takes what it can from `text`. The rest must be given again, with more.
  Progress read(std::string_view& text, std::vector<ReplyPiece>& pieces);

  // What has been taken and belongs to no whole call.
  const std::string& loose_text() const { return loose_text_; }
  bool in_arguments() const { return state_ == State::brace || state_ == State::arguments; }
  // Whether only closing markup is missing.
  bool after_call() const { return state_ == State::tail || state_ == State::next; }

 private:
  enum class State { begin, head, brace, arguments, tail, next, done };

  // Each reads one part, and returns `whole` if it did.
  Progress step(std::string_view& text, std::vector<ReplyPiece>& pieces);
  Progress read_head(std::string_view& text, std::vector<ReplyPiece>& pieces);
  Progress read_arguments(std::string_view& text, std::vector<ReplyPiece>& pieces);
  Progress read_markup(std::span<const std::string> patterns, std::string_view& text, State next);

  const CallStyle& style_;
  const std::vector<ToolShape>& tools_;
  std::string loose_text_;
  State state_ = State::begin;
  ValueReader value_;
  std::optional<TagReader> tags_;
};

}  // namespace isotone
