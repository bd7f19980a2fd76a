// Lines from standard input: edited, with history, on a terminal, and otherwise as they come.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace isotone::cli {

class LineReader {
 public:
  LineReader();
  ~LineReader();
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;

  bool interactive() const { return editor_ != nullptr; }
  // Without its line end. Unset at the end of input; empty when Ctrl-C abandons the line.
  std::optional<std::string> next();

 private:
  std::optional<std::string> next_plain();

  struct Editor;
  std::unique_ptr<Editor> editor_;
  std::string text_;  // read without the editor
  int lines_read_ = 0;
  size_t taken_ = 0;
};

}  // namespace isotone::cli
