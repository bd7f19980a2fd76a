#include "text/reply/call_reader.h"

namespace isotone {
namespace {

// The shortest whole match is the first to be complete, so it wins however the text was divided.
bool improves(const Match& match, const Match& best) {
  if (best.progress == Progress::whole) return match.progress == Progress::whole && match.size < best.size;
  return match.progress != Progress::malformed;
}

}  // namespace

Progress CallReader::read(std::string_view& text, std::vector<ReplyPiece>& pieces) {
  while (state_ != State::done) {
    const std::string_view before = text;
    const Progress progress = step(text, pieces);
    loose_text_ += before.substr(0, before.size() - text.size());
    if (after_call() || state_ == State::done) loose_text_.clear();
    if (progress != Progress::whole) return progress;
  }
  return Progress::whole;
}

Progress CallReader::step(std::string_view& text, std::vector<ReplyPiece>& pieces) {
  const CallStyle::List& list = style_.list;
  if (state_ == State::begin) return read_markup({&list.begin, 1}, text, State::head);
  if (state_ == State::head) return read_head(text, pieces);
  if (in_arguments()) return read_arguments(text, pieces);
  if (state_ == State::tail) {
    return read_markup(style_.tails, text, list.separator.empty() ? State::done : State::next);
  }
  const Progress more = read_markup({&list.separator, 1}, text, State::head);
  return more == Progress::malformed ? read_markup({&list.end, 1}, text, State::done) : more;
}

Progress CallReader::read_markup(std::span<const std::string> patterns, std::string_view& text, State next) {
  Match best;
  for (const std::string& pattern : patterns) {
    const Match match = match_pattern(' ' + pattern, "", text);
    if (improves(match, best)) best = match;
  }
  if (best.progress == Progress::whole) {
    text.remove_prefix(best.size);
    state_ = next;
  }
  return best.progress;
}

Progress CallReader::read_head(std::string_view& text, std::vector<ReplyPiece>& pieces) {
  const std::string_view start = trim_start(text);
  Match best;
  const ToolShape* called = nullptr;
  for (const ToolShape& tool : tools_) {
    for (const std::string& head : style_.heads) {
      const Match match = match_pattern(head, tool.name, start);
      if (!improves(match, best)) continue;
      best = match;
      called = &tool;
    }
  }
  if (best.progress != Progress::whole) return best.progress;
  text = start.substr(best.size);
  add_piece(pieces, ReplyPiece::Kind::call, called->name);

  std::string json;
  value_ = ValueReader(style_.quote);
  if (style_.notation == Notation::tags) {
    tags_.emplace(style_.tags, *called);
    json += '{';
  } else if (style_.notation != Notation::json) {
    value_.open_object(style_.notation == Notation::python ? ')' : '}', json);
  }
  add_piece(pieces, ReplyPiece::Kind::arguments, json);
  state_ = style_.notation == Notation::json ? State::brace : State::arguments;
  return Progress::whole;
}

Progress CallReader::read_arguments(std::string_view& text, std::vector<ReplyPiece>& pieces) {
  if (state_ == State::brace) {
    text = trim_start(text);
    if (const Progress brace = match_exactly("{", text); brace != Progress::whole) return brace;
    state_ = State::arguments;
  }
  std::string json;
  const Progress progress = tags_ ? tags_->read(text, json) : value_.read(text, json);
  add_piece(pieces, ReplyPiece::Kind::arguments, json);
  if (progress == Progress::whole) state_ = State::tail;
  return progress;
}

}  // namespace isotone
