// Divides a reply into reasoning, text and tool calls as it arrives. The pieces of each kind, joined, are
// the same however the reply was divided. Whitespace beside markup is dropped, and what is not a
// well-formed call to a known tool is text.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/call_reader.h"
#include "text/reply/syntax.h"

namespace isotone {

class ReplyParser {
 public:
  // `syntax` must outlive it.
  explicit ReplyParser(const ReplySyntax& syntax);

  // The pieces that are now certain. Each is valid UTF-8 if `text` is.
  std::vector<ReplyPiece> push(std::string_view text);
  // What was held back. If the reply was `cut_off`, a call that had not come to its name is dropped.
  std::vector<ReplyPiece> finish(bool cut_off);
  // Whether the arguments of some call were cut off or malformed.
  bool has_broken_call() const { return has_broken_call_; }

 private:
  struct Marker {
    enum class Kind { reasoning, call, ignored };
    Kind kind = Kind::ignored;
    std::string text;
  };

  std::vector<ReplyPiece> advance();
  // Each returns false if it needs more text.
  bool read_reasoning(std::string_view& text);
  bool read_text(std::string_view& text);
  bool read_calls(std::string_view& text);
  bool is_active(const Marker& marker) const;
  void follow(const Marker& marker, std::string_view& text);
  void add_text(std::string_view text);

  const ReplySyntax& syntax_;
  std::vector<Marker> markers_;
  std::string held_;  // not read yet
  std::vector<ReplyPiece> pieces_;
  std::optional<CallReader> calls_;
  std::string gap_;            // whitespace, which is text only if text follows
  std::string reasoning_gap_;  // likewise
  bool in_reasoning_;
  bool has_text_;
  bool has_reasoning_ = false;
  bool after_markup_ = false;  // with only whitespace since
  bool has_broken_call_ = false;
  bool ended_ = false;
  bool cut_off_ = false;
};

}  // namespace isotone
