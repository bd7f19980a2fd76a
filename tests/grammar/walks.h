// A small vocabulary whose tokens straddle quotes, escapes and characters, and walks under its masks.
#pragma once

#include <functional>
#include <optional>
#include <random>
#include <string>
#include <string_view>

#include "grammar/compiler.h"
#include "grammar/matcher.h"

namespace isotone::grammar {

// Every byte, some longer pieces, the special tokens <stop> and <open>, and the added token <mark>.
const Tokenizer& tokenizer();
const Compiler& compiler();
int32_t id_of(std::string_view bytes);

// With <stop> as the stop token.
Matcher matcher_of(const Expression& root);
// Feeds it one token a byte, and says whether all were taken.
bool feed(Matcher& matcher, std::string_view bytes);
bool matches(const Expression& root, std::string_view bytes);

// Picks allowed tokens at random until the reply ends, and checks each mask against advance() if `check`
// is set. Unset if the reply is still open after many tokens.
std::optional<std::string> random_reply(const Expression& root, std::mt19937& random, bool check);

std::string error_of(const std::function<void()>& body);

}  // namespace isotone::grammar
