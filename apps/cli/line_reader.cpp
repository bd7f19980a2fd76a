#include "cli/line_reader.h"

#include <histedit.h>

#include <algorithm>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/saved_text.h"
#include "cli/input.h"
#include "cli/output.h"
#include "isotone/error.h"
#include "system/signals.h"
#include "system/streams.h"

namespace isotone::cli {
namespace {

constexpr int kHistoryLines = 1000;

const char* prompt(EditLine* /*line*/) { return "> "; }

}  // namespace

struct LineReader::Editor {
  std::unique_ptr<History, decltype(&history_end)> lines{history_init(), history_end};
  // The prompt is no result, so it goes to standard error.
  std::unique_ptr<EditLine, decltype(&el_end)> line{el_init("isotone", stdin, stderr, stderr), el_end};
  HistEvent event{};
};

LineReader::LineReader() {
  if (!is_terminal(StandardStream::input) || !is_terminal(StandardStream::error)) return;
  // In a one-byte locale the editor would drop every character beyond ASCII.
  if (std::setlocale(LC_CTYPE, "") == nullptr || MB_CUR_MAX == 1) std::setlocale(LC_CTYPE, "C.UTF-8");
  editor_ = std::make_unique<Editor>();
  if (!editor_->lines || !editor_->line) throw Error("cannot start the line editor");
  history(editor_->lines.get(), &editor_->event, H_SETSIZE, kHistoryLines);
  el_set(editor_->line.get(), EL_EDITOR, "emacs");
  el_set(editor_->line.get(), EL_PROMPT, prompt);
  el_set(editor_->line.get(), EL_HIST, history, editor_->lines.get());
  el_set(editor_->line.get(), EL_SIGNAL, 1);
  el_source(editor_->line.get(), nullptr);
}

LineReader::~LineReader() = default;

std::optional<std::string> LineReader::next_plain() {
  if (taken_ == text_.size()) {
    std::string bytes = read_standard_input_line();
    // UTF-16 cannot be cut into lines before it is decoded.
    if (!is_eight_bit_text(bytes)) bytes += read_standard_input();
    text_ = decode_saved_text(bytes, "standard input");
    taken_ = 0;
    warn_unless_utf8(text_, "standard input", ++lines_read_);
  }
  if (text_.empty()) return std::nullopt;
  const size_t end = std::min(text_.find('\n', taken_), text_.size());
  const size_t begin = std::exchange(taken_, std::min(end + 1, text_.size()));
  return text_.substr(begin, end - begin);
}

std::optional<std::string> LineReader::next() {
  if (!editor_) return next_plain();
  take_interrupt();
  int length = 0;
  const char* text = el_gets(editor_->line.get(), &length);
  if (text == nullptr) {
    note("\n");
    return take_interrupt() ? std::optional<std::string>("") : std::nullopt;
  }
  std::string line = text;
  if (line.ends_with('\n')) line.pop_back();
  if (!line.empty()) history(editor_->lines.get(), &editor_->event, H_ENTER, line.c_str());
  return line;
}

}  // namespace isotone::cli
