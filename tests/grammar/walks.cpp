#include "grammar/walks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "base/saved_text.h"
#include "isotone/error.h"

namespace isotone::grammar {
namespace {

// The character that stands for a byte in a byte-level vocabulary.
char32_t stand_in(int byte) {
  const auto is_printable = [](int one) { return (one > ' ' && one < 127) || (one > 160 && one != 173); };
  if (is_printable(byte)) return byte;
  char32_t character = 256;
  for (int earlier = 0; earlier < byte; ++earlier) character += is_printable(earlier) ? 0 : 1;
  return character;
}

Tokenizer make_tokenizer() {
  std::vector<std::string> pieces;
  for (int byte = 0; byte < 256; ++byte) pieces.emplace_back(1, static_cast<char>(byte));
  for (const char* piece :
       {"\":",  "\",",      "\"}",        "\"]",    "\",\"",    "\":\"",    "{\"",   "[\"",
        "\"\"", "{}",       "[]",         "}}",     "]}",       "},{",      " \"",   ", ",
        ": ",   "\n  ",     "a\"",        "ab\",",  "abc",      "aaaaaaaa", "\"a",   "\"a\":1",
        "\\n",  "\\\"",     "\\u",        "\\u00",  "\\ud83d",  "\\ude00",  "n\"",   "12",
        "00",   "999",      ".5",         "e-",     "1,",       "0]",       "true",  "null",
        "ull,", "\xC3\xA9", "\xC3\xA9\"", "\xA9\"", "\xF0\x9F", "\x98\x80", "a\xE2", "\xED\xA0",
        "</",   "x>",       "a</x>b",     "-0"}) {
    pieces.emplace_back(piece);
  }
  std::vector<std::string> texts;
  for (const std::string& piece : pieces) {
    texts.emplace_back();
    for (const char byte : piece) append_utf8(texts.back(), stand_in(static_cast<uint8_t>(byte)));
  }
  constexpr int32_t kNormal = 1, kControl = 3, kUserDefined = 4;
  GgufVocabulary vocabulary{
      .model = "gpt2", .pre = "gpt-2", .tokens = {texts.begin(), texts.end()}, .merges = {"1 2"}};
  vocabulary.token_types.assign(texts.size(), kNormal);
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"<stop>", "<open>", "<mark>"});
  vocabulary.token_types.insert(vocabulary.token_types.end(), {kControl, kControl, kUserDefined});
  return Tokenizer::from_gguf(vocabulary, "the test's vocabulary");
}

void check_mask(const Matcher& matcher, const Mask& mask, const std::string& text) {
  Matcher copy = matcher;
  for (int32_t id = 0; id < tokenizer().size(); ++id) {
    const bool taken = copy.advance(id);
    ASSERT_EQ(is_allowed(mask, id), taken) << "after `" << text << "`: `" << tokenizer().bytes(id) << "`";
    if (taken) copy = matcher;
  }
}

}  // namespace

const Tokenizer& tokenizer() {
  static const Tokenizer kTokenizer = make_tokenizer();
  return kTokenizer;
}

const Compiler& compiler() {
  static const Compiler kCompiler(tokenizer());
  return kCompiler;
}

int32_t id_of(std::string_view bytes) {
  int32_t id = tokenizer().size() - 1;
  while (id >= 0 && tokenizer().bytes(id) != bytes) --id;
  return id;
}

Matcher matcher_of(const Expression& root) { return {compiler().compile(root), {id_of("<stop>")}}; }

bool feed(Matcher& matcher, std::string_view bytes) {
  return std::all_of(bytes.begin(), bytes.end(),
                     [&](char byte) { return matcher.advance(static_cast<uint8_t>(byte)); });
}

bool matches(const Expression& root, std::string_view bytes) {
  Matcher matcher = matcher_of(root);
  return feed(matcher, bytes) && matcher.accepts();
}

std::optional<std::string> random_reply(const Expression& root, std::mt19937& random, bool check) {
  constexpr int kMostTokens = 400;
  Matcher matcher = matcher_of(root);
  std::string text;
  for (int count = 0; count < kMostTokens; ++count) {
    if (matcher.is_finished()) return text;
    const Mask& mask = matcher.mask();
    if (check && count < 24) check_mask(matcher, mask, text);
    // Long and closing tokens are favoured, so that replies are eventful and end.
    const unsigned mood = random() % 4;
    std::vector<int32_t> allowed, favoured;
    for (int32_t id = 0; id < tokenizer().size(); ++id) {
      if (!is_allowed(mask, id)) continue;
      allowed.push_back(id);
      const bool closes = tokenizer().bytes(id).find_first_of("\"]}>@") != std::string_view::npos;
      if ((mood == 0 && id >= 256) || (mood == 1 && closes)) favoured.push_back(id);
    }
    if (allowed.empty()) {
      ADD_FAILURE() << "a dead end after " << text;
      break;
    }
    const std::vector<int32_t>& pool = favoured.empty() ? allowed : favoured;
    const int32_t id = pool[random() % pool.size()];
    EXPECT_TRUE(matcher.advance(id));
    if (id == id_of("<stop>")) return text;
    text += tokenizer().bytes(id);
  }
  return std::nullopt;
}

std::string error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.kind() == Error::Kind::usage ? error.what() : "not a usage error";
  }
  return "no error";
}

}  // namespace isotone::grammar
