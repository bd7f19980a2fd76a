#include "grammar/matcher.h"

#include <gtest/gtest.h>

#include <thread>

#include "grammar/recent.h"
#include "grammar/walks.h"
#include "text/tokenizer/utf8.h"

namespace isotone::grammar {
namespace {

Expression value(std::string_view schema) { return compiler().schema(schema, "schema").json(); }

bool allows(Matcher& matcher, std::string_view bytes) { return is_allowed(matcher.mask(), id_of(bytes)); }

TEST(Matcher, AllowsAStopOnlyWhereTheGrammarMayEnd) {
  Matcher matcher = matcher_of(value(R"({"type":"integer","minimum":10,"maximum":129})"));
  ASSERT_TRUE(feed(matcher, "1"));
  EXPECT_FALSE(allows(matcher, "<stop>"));
  EXPECT_FALSE(matcher.advance(id_of("999")));
  ASSERT_TRUE(feed(matcher, "2"));
  EXPECT_TRUE(allows(matcher, "<stop>"));
  EXPECT_FALSE(matcher.is_finished());
  ASSERT_TRUE(feed(matcher, "3"));
  EXPECT_TRUE(matcher.is_finished());
}

TEST(Matcher, SpecialTokensAndMarkersAreNeverText) {
  const Expression string = value(R"({"type":"string"})");
  Matcher plain = matcher_of(string);
  ASSERT_TRUE(feed(plain, "\""));
  EXPECT_TRUE(allows(plain, "<mark>"));
  EXPECT_FALSE(allows(plain, "<open>"));
  EXPECT_FALSE(allows(plain, "<stop>"));

  Matcher marked = matcher_of(sequence({string, token(id_of("<mark>")), token(id_of("<stop>"))}));
  ASSERT_TRUE(feed(marked, "\"<mark>"));
  EXPECT_FALSE(allows(marked, "<mark>"));
  ASSERT_TRUE(feed(marked, "\""));
  EXPECT_FALSE(allows(marked, "<"));
  ASSERT_TRUE(marked.advance(id_of("<mark>")));
  EXPECT_TRUE(allows(marked, "<stop>"));

  Matcher banned(compiler().compile(text({.tokens = {id_of("<open>")}}), std::vector{id_of("<mark>")}), {});
  EXPECT_FALSE(allows(banned, "<mark>"));
  EXPECT_TRUE(allows(banned, "<open>"));
}

TEST(Matcher, ACallOnceOpenedMustBeWellFormed) {
  const Expression prose = text({.without = {"<x>"}});
  const Expression call =
      sequence({literal("<x>"), whitespace(), value(R"({"type":"array"})"), literal("</x>")});
  const Expression reply = sequence({prose, zero_or_more(sequence({call, prose}))});
  EXPECT_TRUE(matches(reply, "a <<x <x> [\"<x>\"]</x><x>[]</x> b <x"));
  EXPECT_FALSE(matches(reply, "a <x> b"));
  EXPECT_FALSE(matches(reply, "<x>[]"));
  std::mt19937 random(1);
  for (int round = 0; round < 4; ++round) {
    const std::optional<std::string> written = random_reply(sequence({optional(call), reply}), random, true);
    EXPECT_TRUE(written && is_valid_utf8(*written));
  }
}

TEST(Matcher, ATerminatorEndsATextAtItsFirstOccurrence) {
  EXPECT_TRUE(matches(text_until("aa"), "abaa"));
  EXPECT_FALSE(matches(text_until("aa"), "abaaa"));
  EXPECT_FALSE(matches(text_until("aa"), "a"));
}

TEST(Matcher, AListSeparatesOnlyTheItemsThatAreThere) {
  const Expression items =
      list({{literal("a"), false}, {literal("b"), true}, {literal("c"), false}}, literal(","));
  for (const char* good : {"b", "a,b", "b,c", "a,b,c"}) EXPECT_TRUE(matches(items, good)) << good;
  for (const char* bad : {"", "a", ",b", "b,", "a,c", "ab", "c"}) EXPECT_FALSE(matches(items, bad)) << bad;
  EXPECT_TRUE(matches(list({{literal("a"), false}}, literal(",")), ""));
}

TEST(Matcher, AmbiguousReadingsMerge) {
  const std::shared_ptr<const Grammar> grammar =
      compiler().compile(zero_or_more(choice({text(), whitespace()})));
  Recognizer recognizer(grammar->machine);
  for (int count = 0; count < 500; ++count) ASSERT_TRUE(recognizer.push_byte(' '));
  EXPECT_LE(recognizer.items().size(), 3U);
}

TEST(Matcher, ManyPatternsAtOnceStillLeadToAValidValue) {
  std::string schema = R"({"type":"string","maxLength":4,"anyOf":[false)";
  for (int index = 100; index < 300; ++index) schema += R"(,{"pattern":")" + std::to_string(index) + "\"}";
  schema += "]}";
  std::mt19937 random(1);
  EXPECT_TRUE(
      compiler().schema(schema, "schema").accepts(random_reply(value(schema), random, false).value()));
}

TEST(Matcher, KnowsTheBytesThatMustComeNext) {
  Matcher matcher = matcher_of(
      value(R"({"type":"object","properties":{"mood":{"enum":["glad","grim"]}},"required":["mood"]})"));
  EXPECT_EQ(matcher.forced_bytes(100), "{");
  ASSERT_TRUE(feed(matcher, "{ "));
  EXPECT_EQ(matcher.forced_bytes(100), "\"mood\":");
  EXPECT_EQ(matcher.forced_bytes(2), "\"m");
  ASSERT_TRUE(feed(matcher, "\"mood\": \"gl"));
  EXPECT_EQ(matcher.forced_bytes(100), "ad\"");
}

TEST(Matcher, ThreadsShareACompilerWithoutChangingEachOthersReplies) {
  const auto write = [](int seed) {
    std::mt19937 random(seed);
    return random_reply(
        value(R"({"type":"array","items":{"pattern":"^[a-f]{2,30}!$","type":"string"},"minItems":3})"),
        random, false);
  };
  std::vector<std::optional<std::string>> replies(4);
  std::vector<std::thread> threads;
  for (int seed = 0; seed < 4; ++seed) threads.emplace_back([&, seed] { replies[seed] = write(seed); });
  for (std::thread& thread : threads) thread.join();
  for (int seed = 0; seed < 4; ++seed) EXPECT_EQ(replies[seed].value(), write(seed));
}

TEST(Recent, ForgetsWhatWasUsedLongestAgo) {
  Recent<int, int> cache(20);
  int made = 0;
  const auto get = [&](int key, size_t bytes = 10) {
    return cache.get(key, [&] { return std::pair(++made, bytes); });
  };
  EXPECT_EQ(get(1), 1);
  EXPECT_EQ(get(2), 2);
  EXPECT_EQ(get(1), 1);
  EXPECT_EQ(get(3), 3);
  EXPECT_EQ(get(4, 21), 4);
  EXPECT_EQ(get(1), 1);
  EXPECT_EQ(get(2), 5);
}

}  // namespace
}  // namespace isotone::grammar
