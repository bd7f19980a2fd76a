// The tables that describe the command line, and what a user gave.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace isotone::cli {

struct Flag {
  std::string_view name;   // "--top-k", or "MODEL" for a positional argument
  std::string_view value;  // as help shows it: empty for a switch, in brackets if optional
  std::string_view help;
  std::string_view setting;  // the key that it sets, if any
  bool list = false;         // repeats add up; otherwise the last wins
  bool required = false;
  std::string_view choices;  // the words that a shell offers for it, between spaces
};

struct Arguments;

struct Command {
  std::string_view name;
  std::string_view summary;
  std::string_view example;
  std::vector<Flag> flags;
  void (*run)(const Arguments& arguments) = nullptr;
};

struct Arguments {
  const Command* command = nullptr;
  std::map<std::string_view, std::vector<std::string>> given;  // by Flag::name

  bool has(std::string_view name) const { return given.contains(name); }
  std::span<const std::string> all(std::string_view name) const;
  // Empty if it was not given.
  std::string text(std::string_view name) const;
  // A whole number from 0.
  int count(std::string_view name, int otherwise) const;
  // Throws a usage error if both were given.
  void forbid_both(std::string_view one, std::string_view other) const;
};

// Unset when help or the version was asked for, and has been printed. Throws a usage error.
std::optional<Arguments> parse(std::span<const Command> commands, int count, const char* const* words);

// Whole numbers between commas or spaces, in brackets or not. Errors name `source`.
std::vector<int32_t> parse_ids(std::string_view text, std::string_view source);

[[noreturn]] void wrong_usage(const std::string& message);

}  // namespace isotone::cli
