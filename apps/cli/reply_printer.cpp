#include "cli/reply_printer.h"

#include <fmt/core.h>

#include <utility>

#include "cli/output.h"
#include "system/streams.h"

namespace isotone::cli {

std::optional<bool> reasoning_flag(const Arguments& arguments) {
  if (!arguments.has("--reasoning")) return std::nullopt;
  const std::string value = arguments.text("--reasoning");
  if (value != "on" && value != "off")
    wrong_usage(fmt::format("--reasoning is on or off, not \"{}\"", value));
  return value == "on";
}

void ReplyPrinter::operator()(const Delta& delta) {
  if (delta.kind != Delta::Kind::reasoning) {
    finish();
    return print(delta.text);
  }
  if (!std::exchange(in_reasoning_, true)) note("Reasoning: ");
  // Each piece is dimmed by itself, so that an interruption leaves the terminal as it was.
  note(is_terminal(StandardStream::error) ? fmt::format("\x1b[2m{}\x1b[0m", delta.text) : delta.text);
}

void ReplyPrinter::finish() {
  if (std::exchange(in_reasoning_, false)) note("\n\n");
}

}  // namespace isotone::cli
