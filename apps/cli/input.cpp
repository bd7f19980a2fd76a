#include "cli/input.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/output.h"
#include "server/json_text.h"

namespace isotone::cli {

std::string read_text(const std::string& path, size_t max_bytes) {
  std::string text = read_saved_text(path, max_bytes);
  warn_unless_utf8(text, path == "-" ? "standard input" : path);
  return text;
}

void warn_unless_utf8(std::string_view text, std::string_view source, int64_t first_line) {
  for (int64_t number = first_line; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    if (!server::is_utf8(line)) {
      return note(fmt::format(
          "warning: {}, line {} is not UTF-8, so some characters are read as U+FFFD; save it as UTF-8\n",
          source, number));
    }
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
}

}  // namespace isotone::cli
