// Texts that a user gives in a file or on standard input.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "system/streams.h"

namespace isotone::cli {

// As read_saved_text(), with the warning below.
std::string read_text(const std::string& path, size_t max_bytes = kMaxInputBytes);

// A tokenizer would read such bytes as U+FFFD, and say nothing. `first_line` is the number of the text's.
void warn_unless_utf8(std::string_view text, std::string_view source, int64_t first_line = 1);

}  // namespace isotone::cli
