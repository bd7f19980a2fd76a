#include "text/reply/parser.h"

#include <utility>

namespace isotone {

using Kind = ReplyPiece::Kind;

ReplyParser::ReplyParser(const ReplySyntax& syntax)
    : syntax_(syntax),
      in_reasoning_(syntax.start == ReplyStart::in_reasoning),
      has_text_(syntax.start == ReplyStart::in_text) {
  if (syntax.reasoning != nullptr) {
    markers_.push_back({Marker::Kind::reasoning, syntax.reasoning->open});
    for (const std::string& text : syntax.reasoning->ignored) markers_.push_back({.text = text});
  }
  if (syntax.tools.empty()) return;
  if (!syntax.calls->lead.empty()) markers_.push_back({.text = syntax.calls->lead});
  for (std::string& text : call_openers(*syntax.calls, syntax.tools)) {
    markers_.push_back({Marker::Kind::call, std::move(text)});
  }
}

std::vector<ReplyPiece> ReplyParser::push(std::string_view text) {
  held_ += text;
  return advance();
}

std::vector<ReplyPiece> ReplyParser::finish(bool cut_off) {
  ended_ = true;
  cut_off_ = cut_off;
  std::vector<ReplyPiece> pieces = advance();
  if (!after_markup_) add_piece(pieces, Kind::text, std::exchange(gap_, {}));
  return pieces;
}

std::vector<ReplyPiece> ReplyParser::advance() {
  std::string_view text = held_;
  bool going = true;
  while (going && (calls_ || !text.empty())) {
    going = calls_ ? read_calls(text) : in_reasoning_ ? read_reasoning(text) : read_text(text);
  }
  held_.erase(0, held_.size() - text.size());
  return std::exchange(pieces_, {});
}

bool ReplyParser::read_reasoning(std::string_view& text) {
  const std::string& close = syntax_.reasoning->close;
  const Progress progress = match_exactly(close, text);
  if (progress == Progress::unfinished && !ended_) return false;
  if (progress == Progress::whole) {
    text.remove_prefix(close.size());
    reasoning_gap_.assign(1, '\n');
    in_reasoning_ = false;
    after_markup_ = true;
    return true;
  }
  if (is_whitespace(text[0])) {
    reasoning_gap_ += text[0];
  } else {
    if (has_reasoning_) add_piece(pieces_, Kind::reasoning, reasoning_gap_);
    add_piece(pieces_, Kind::reasoning, text.substr(0, 1));
    reasoning_gap_.clear();
    has_reasoning_ = true;
  }
  text.remove_prefix(1);
  return true;
}

bool ReplyParser::is_active(const Marker& marker) const {
  if (!has_text_) return true;
  return !syntax_.text_is_json && (marker.kind != Marker::Kind::reasoning || syntax_.reasoning->repeats);
}

bool ReplyParser::read_text(std::string_view& text) {
  const Marker* longest = nullptr;
  bool may_meet_marker = false;
  for (const Marker& marker : markers_) {
    if (!is_active(marker)) continue;
    may_meet_marker = true;
    const Progress progress = match_exactly(marker.text, text);
    if (progress == Progress::unfinished && !ended_) return false;
    if (progress == Progress::whole && (longest == nullptr || marker.text.size() > longest->text.size())) {
      longest = &marker;
    }
  }
  if (longest != nullptr) {
    follow(*longest, text);
    return true;
  }
  const bool may_drop =
      has_text_ ? may_meet_marker && !syntax_.tools.empty() : may_meet_marker || syntax_.text_is_json;
  if (is_whitespace(text[0]) && may_drop) {
    gap_ += text[0];
  } else {
    add_text(text.substr(0, 1));
  }
  text.remove_prefix(1);
  return true;
}

void ReplyParser::follow(const Marker& marker, std::string_view& text) {
  if (marker.kind == Marker::Kind::call) {
    // A head that serves as the marker is left for the reader.
    const std::string opening = syntax_.calls->open.empty() ? "" : marker.text;
    calls_.emplace(syntax_, opening);
    text.remove_prefix(opening.size());
    return;
  }
  text.remove_prefix(marker.text.size());
  in_reasoning_ = marker.kind == Marker::Kind::reasoning;
  after_markup_ = true;
}

bool ReplyParser::read_calls(std::string_view& text) {
  const size_t earlier = pieces_.size();
  const Progress progress = calls_->read(text, pieces_);
  if (pieces_.size() > earlier) {
    gap_.clear();
    after_markup_ = true;
  }
  if (progress == Progress::unfinished && !ended_) return false;
  has_broken_call_ = has_broken_call_ || calls_->in_arguments();
  if (progress == Progress::unfinished && (cut_off_ || calls_->in_arguments() || calls_->after_call())) {
    text = {};
  } else if (!calls_->loose_text().empty()) {
    add_text(calls_->loose_text());
  }
  calls_.reset();
  return true;
}

void ReplyParser::add_text(std::string_view text) {
  if (!has_text_ && (after_markup_ || syntax_.text_is_json)) {
    // The indent of a first line is part of the text.
    const size_t line_break = syntax_.text_is_json ? std::string::npos : gap_.rfind('\n');
    gap_.erase(0, line_break == std::string::npos ? line_break : line_break + 1);
  }
  add_piece(pieces_, Kind::text, gap_);
  add_piece(pieces_, Kind::text, text);
  gap_.clear();
  has_text_ = true;
  after_markup_ = false;
}

}  // namespace isotone
