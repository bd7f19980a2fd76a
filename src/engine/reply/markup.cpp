#include "engine/reply/markup.h"

#include <string>
#include <utility>

#include "text/reply/pattern.h"

namespace isotone {
namespace {

using grammar::Expression;

Expression call_id(int length) {
  std::vector<Expression> characters;
  for (const char& c : kIdCharacters) characters.push_back(grammar::literal({&c, 1}));
  return grammar::sequence(std::vector<Expression>(length, grammar::choice(std::move(characters))));
}

}  // namespace

int32_t Markup::token_at(std::string_view text) const {
  if (text[0] != '<' && text[0] != '[') return -1;
  const size_t end = text.find(text[0] == '<' ? '>' : ']');
  if (end == std::string_view::npos) return -1;
  const int32_t id = tokenizer_.find(text.substr(0, end + 1)).value_or(-1);
  return tokenizer_.is_special(id) ? id : -1;
}

std::vector<int32_t> Markup::tokens_in(std::string_view text) const {
  std::vector<int32_t> ids;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (const int32_t id = token_at(text); id >= 0) ids.push_back(id);
  }
  return ids;
}

Expression Markup::exactly(std::string_view text) const { return pattern(text, "", 0, /*loose=*/false); }

Expression Markup::pattern(std::string_view pattern, std::string_view name, int id_length, bool loose) const {
  std::vector<Expression> parts;
  std::string bytes;
  const auto add = [&](Expression part, size_t size) {
    if (!bytes.empty()) parts.push_back(grammar::literal(std::exchange(bytes, {})));
    parts.push_back(std::move(part));
    pattern.remove_prefix(size);
  };
  while (!pattern.empty()) {
    if (const int32_t id = token_at(pattern); id >= 0) {
      add(grammar::token(id), pattern.find(pattern[0] == '<' ? '>' : ']') + 1);
    } else if (loose && is_whitespace(pattern[0])) {
      add(grammar::whitespace(), pattern.size() - trim_start(pattern).size());
    } else if (pattern.starts_with(kIdPlace)) {
      add(call_id(id_length), kIdPlace.size());
    } else if (pattern.starts_with(kNamePlace)) {
      bytes += name;
      pattern.remove_prefix(kNamePlace.size());
    } else {
      bytes += pattern[0];
      pattern.remove_prefix(1);
    }
  }
  if (!bytes.empty()) parts.push_back(grammar::literal(bytes));
  return grammar::sequence(std::move(parts));
}

}  // namespace isotone
