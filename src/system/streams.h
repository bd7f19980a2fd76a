// The standard streams, and files that may be pipes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace isotone {

enum class StandardStream { input, output, error };

constexpr size_t kMaxInputBytes = size_t{1} << 30;

bool is_terminal(StandardStream stream);

// Every byte up to the end, at most kMaxInputBytes.
std::string read_standard_input();
// Likewise up to the next newline, which is kept. Empty at the end, or if a signal ends the wait.
std::string read_standard_input_line();
// The file, or standard input for "-", as plain UTF-8 with LF line ends. At most `max_bytes`.
std::string read_saved_text(const std::string& path, size_t max_bytes = kMaxInputBytes);

// Unbuffered. False when the reader has gone, provided that ignore_broken_pipes() was called.
bool write_standard_output(std::string_view text);

}  // namespace isotone
