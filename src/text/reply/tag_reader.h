// Turns arguments that are written as tags into a JSON object, as their text arrives. A value is all that
// lies between its tags, less one line break at each end.
#pragma once

#include <string>
#include <string_view>

#include "text/reply/syntax.h"
#include "text/reply/value_reader.h"

namespace isotone {

class TagReader {
 public:
  // Both must outlive it.
  TagReader(const CallStyle::Tags& tags, const ToolShape& tool) : tags_(tags), tool_(tool) {}

  // As ValueReader::read. The caller has written the opening brace.
  Progress read(std::string_view& text, std::string& json);

 private:
  enum class State { between, key, line_break, string, value, after_value, either, done };

  // Each reads a little, and returns `whole` if it did.
  Progress step(std::string_view& text, std::string& json);
  Progress read_between(std::string_view& text, std::string& json);
  Progress read_key(std::string_view& text, std::string& json);
  Progress read_raw(std::string_view& text, std::string& json);
  void begin_value(std::string& json);
  void begin_string(std::string& json);

  const CallStyle::Tags& tags_;
  const ToolShape& tool_;
  State state_ = State::between;
  bool first_ = true;
  ParameterType type_;
  ValueReader value_;
  std::string undecided_;  // a value that may still be a string or not
};

}  // namespace isotone
