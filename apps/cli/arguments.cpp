#include "cli/arguments.h"

#include <fmt/core.h>

#include <charconv>

#include "isotone/error.h"

namespace isotone::cli {
namespace {

constexpr size_t kLongestQuote = 40;

std::optional<int> parse_count(std::string_view text) {
  int value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size() || value < 0) return std::nullopt;
  return value;
}

}  // namespace

std::span<const std::string> Arguments::all(std::string_view name) const {
  const auto found = given.find(name);
  return found == given.end() ? std::span<const std::string>() : found->second;
}

std::string Arguments::text(std::string_view name) const { return has(name) ? all(name).back() : ""; }

int Arguments::count(std::string_view name, int otherwise) const {
  if (!has(name)) return otherwise;
  const std::optional<int> value = parse_count(text(name));
  if (!value) wrong_usage(fmt::format("{} must be a whole number from 0, not \"{}\"", name, text(name)));
  return *value;
}

void Arguments::forbid_both(std::string_view one, std::string_view other) const {
  if (has(one) && has(other)) wrong_usage(fmt::format("{} and {} cannot be used together", one, other));
}

std::vector<int32_t> parse_ids(std::string_view text, std::string_view source) {
  constexpr std::string_view kSpaces = " \t\r\n";
  constexpr std::string_view kSeparators = ", \t\r\n";
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  if (!text.empty()) text.remove_prefix(text.find_first_not_of(kSpaces));
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  std::vector<int32_t> ids;
  for (size_t at = text.find_first_not_of(kSeparators); at != std::string_view::npos;) {
    const std::string_view word = text.substr(at, text.find_first_of(kSeparators, at) - at);
    const std::optional<int> id = parse_count(word);
    if (!id) {
      wrong_usage(fmt::format("{}: \"{}\" is not a token id; write them like 1,2,3", source,
                              word.substr(0, kLongestQuote)));
    }
    ids.push_back(*id);
    at = text.find_first_not_of(kSeparators, at + word.size());
  }
  return ids;
}

void wrong_usage(const std::string& message) { throw Error(message, Error::Kind::usage); }

}  // namespace isotone::cli
