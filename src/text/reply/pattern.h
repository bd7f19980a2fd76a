// The markup around a call. In a pattern, whitespace stands for any amount of it or none, `$name` for the
// tool's name, and `$id` for letters and digits.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace isotone {

constexpr std::string_view kWhitespace = " \t\r\n";
constexpr std::string_view kNamePlace = "$name";
constexpr std::string_view kIdPlace = "$id";
constexpr std::string_view kIdCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

// How far something has been read from text that may go on.
enum class Progress { unfinished, whole, malformed };

struct Match {
  Progress progress = Progress::malformed;
  size_t size = 0;  // of the text, when whole
};

inline bool is_whitespace(char c) { return kWhitespace.find(c) != std::string_view::npos; }
std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);

// Whether `text` starts with exactly `wanted`, or still may.
Progress match_exactly(std::string_view wanted, std::string_view text);
// Likewise for a pattern. Whitespace at the pattern's end is left unread.
Match match_pattern(std::string_view pattern, std::string_view name, std::string_view text);

std::string fill_pattern(std::string_view pattern, std::string_view name, std::string_view id = "");

}  // namespace isotone
