#include "text/reply/syntax.h"

#include "text/reply/pattern.h"

namespace isotone {

void add_piece(std::vector<ReplyPiece>& pieces, ReplyPiece::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (pieces.empty() || pieces.back().kind != kind || kind == ReplyPiece::Kind::call)
    pieces.push_back({kind});
  pieces.back().text += text;
}

std::vector<std::string> call_openers(const CallStyle& style, const std::vector<ToolShape>& tools) {
  std::vector<std::string> openers = style.other_opens;
  if (!style.open.empty()) {
    openers.push_back(style.open);
    return openers;
  }
  for (const ToolShape& tool : tools) {
    for (const std::string& head : style.heads) openers.push_back(fill_pattern(trim_end(head), tool.name));
  }
  return openers;
}

}  // namespace isotone
