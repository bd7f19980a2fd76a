#include "text/reply/tag_reader.h"

#include <optional>

#include "text/json_string.h"

namespace isotone {
namespace {

// Longer than the numbers that tools take. Past it, only an array or an object is no string.
constexpr size_t kLongestScalar = 400;

// The JSON of a text that is exactly one value, other than a string.
std::optional<std::string> as_other_value(const std::string& raw) {
  const std::string ended = raw + ' ';
  std::string_view rest = ended;
  std::string json;
  const bool whole = ValueReader().read(rest, json) == Progress::whole;
  if (!whole || rest.size() != 1 || is_whitespace(raw[0]) || json[0] == '"') return std::nullopt;
  return json;
}

}  // namespace

Progress TagReader::read(std::string_view& text, std::string& json) {
  while (state_ != State::done) {
    if (text.empty()) return Progress::unfinished;
    if (const Progress progress = step(text, json); progress != Progress::whole) return progress;
  }
  return Progress::whole;
}

Progress TagReader::step(std::string_view& text, std::string& json) {
  if (state_ == State::between || state_ == State::after_value) return read_between(text, json);
  if (state_ == State::key) return read_key(text, json);
  if (state_ == State::line_break) {
    if (text[0] == '\n') text.remove_prefix(1);
    begin_value(json);
    return Progress::whole;
  }
  if (state_ != State::value) return read_raw(text, json);
  const Progress progress = value_.read(text, json);
  if (progress == Progress::whole) state_ = State::after_value;
  return progress;
}

Progress TagReader::read_between(std::string_view& text, std::string& json) {
  text = trim_start(text);
  const bool closing = state_ == State::after_value;
  const bool opening = !closing && match_exactly(tags_.open, text) != Progress::malformed;
  const std::string& tag = closing ? tags_.close : opening ? tags_.open : tags_.end;
  const Progress progress = match_exactly(tag, text);
  if (progress != Progress::whole) return progress;
  text.remove_prefix(tag.size());
  state_ = closing ? State::between : opening ? State::key : State::done;
  if (state_ == State::done) json += '}';
  return progress;
}

Progress TagReader::read_key(std::string_view& text, std::string& json) {
  const size_t size = text.find(tags_.assign);
  if (size == std::string_view::npos) return Progress::unfinished;
  const std::string_view key = text.substr(0, size);
  const auto known = tool_.parameters.find(key);
  type_ = known != tool_.parameters.end() ? known->second : ParameterType();
  if (!first_) json += ", ";
  first_ = false;
  json += json_string(key) + ": ";
  text.remove_prefix(size + tags_.assign.size());
  state_ = State::line_break;
  return Progress::whole;
}

void TagReader::begin_value(std::string& json) {
  undecided_.clear();
  value_ = ValueReader();
  state_ = type_.string ? State::either : State::value;
  if (!type_.other) begin_string(json);
}

void TagReader::begin_string(std::string& json) {
  json += '"';
  append_escaped(json, undecided_);
  state_ = State::string;
}

Progress TagReader::read_raw(std::string_view& text, std::string& json) {
  const size_t line_break = text[0] == '\n' ? 1 : 0;
  const Progress end = match_exactly(tags_.close, text.substr(line_break));
  if (end == Progress::unfinished) return end;
  if (end == Progress::malformed) {
    if (state_ == State::string) {
      append_escaped(json, text.substr(0, 1));
    } else {
      undecided_ += text[0];
      const bool nests = undecided_[0] == '{' || undecided_[0] == '[';
      if (!nests && undecided_.size() > kLongestScalar) begin_string(json);
    }
    text.remove_prefix(1);
    return Progress::whole;
  }
  if (state_ == State::either) {
    const std::optional<std::string> other = as_other_value(undecided_);
    if (other && (!type_.accepts || type_.accepts(*other))) {
      json += *other;
    } else {
      begin_string(json);
    }
  }
  if (state_ == State::string) json += '"';
  text.remove_prefix(line_break + tags_.close.size());
  state_ = State::between;
  return Progress::whole;
}

}  // namespace isotone
