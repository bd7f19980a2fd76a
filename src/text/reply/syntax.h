// What the reply to one request may hold, and the pieces into which it is parsed.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/styles.h"

namespace isotone {

// Tags do not say whether `12` is a string or a number, so the tool's schema must.
struct ParameterType {
  bool string = true;
  bool other = true;
  // Where it may be both: whether this JSON, which is no string, is valid. Unset accepts all.
  std::function<bool(std::string_view json)> accepts;
};

struct ToolShape {
  std::string name;
  std::map<std::string, ParameterType, std::less<>> parameters;
};

// Where the prompt leaves off.
enum class ReplyStart { before_reasoning, in_reasoning, after_reasoning, in_text };

struct ReplySyntax {
  const ReasoningStyle* reasoning = nullptr;
  const CallStyle* calls = nullptr;
  std::vector<ToolShape> tools;  // without any, nothing is a call
  ReplyStart start = ReplyStart::before_reasoning;
  bool text_is_json = false;  // then nothing inside the text is markup
};

struct ReplyPiece {
  enum class Kind {
    text,
    reasoning,
    call,       // begins a call, and holds its name
    arguments,  // of the latest call, as JSON
  };
  Kind kind = Kind::text;
  std::string text;
};

// Adds to the last piece where it can, and drops an empty text.
void add_piece(std::vector<ReplyPiece>& pieces, ReplyPiece::Kind kind, std::string_view text);

// The texts that open a call: the style's markers, or else each of its heads with each tool's name.
std::vector<std::string> call_openers(const CallStyle& style, const std::vector<ToolShape>& tools);

}  // namespace isotone
