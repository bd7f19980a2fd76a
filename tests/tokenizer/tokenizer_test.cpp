// Small vocabularies, whose ids can be worked out on paper. Real ones are in tests/conformance.
#include "text/tokenizer.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <random>

#include "isotone/error.h"
#include "text/stream_decoder.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

using Ids = std::vector<int32_t>;

// `stages` and `model` are further members, each followed by a comma.
std::string json_file(std::string_view stages = "", std::string_view model = "") {
  return fmt::format(R"({{{} "model": {{{} "merges": ["b c", ["a", "b"], "ab c", "< s", "<s >"],
      "vocab": {{"a": 0, "b": 1, "c": 2, "bc": 3, "ab": 4, "abc": 5, "\u2581": 6, "?": 7,
                 "<": 8, "s": 9, ">": 10, "<s": 11, "<s>": 12, "\ud83d\ude00": 13, "\"\n": 14}}}}}})",
                     stages, model);
}

Tokenizer from_json(std::string_view stages = "", std::string_view model = "",
                    TokenizerOptions options = {}) {
  return Tokenizer::from_json(json_file(stages, model), "t.json", options);
}

constexpr std::string_view kSentencePieceStages = R"(
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
    "decoder": {"type": "Metaspace", "replacement": "▁"},
    "added_tokens": [{"id": 12, "content": "<s>", "special": true, "normalized": true}],)";

// Ids 0 to 255 are the bytes, and `more` follow. Of those, <s> is a control token and <u> user-defined.
Tokenizer from_gguf(std::string_view model, std::string_view pre, const std::vector<std::string>& more,
                    const std::vector<std::string_view>& merges = {}, const std::vector<float>& scores = {}) {
  std::vector<std::string> tokens;
  for (int byte = 0; byte < 256; ++byte) {
    tokens.push_back(model == "gpt2" ? to_byte_alphabet(std::string(1, static_cast<char>(byte)))
                                     : byte_token(byte));
  }
  tokens.insert(tokens.end(), more.begin(), more.end());
  GgufVocabulary file{.model = model, .pre = pre, .tokens = {tokens.begin(), tokens.end()}, .merges = merges};
  for (const std::string& token : tokens)
    file.token_types.push_back(token == "<s>" ? 3 : token == "<u>" ? 4 : 1);
  if (!scores.empty()) file.scores.resize(256);
  file.scores.insert(file.scores.end(), scores.begin(), scores.end());
  return Tokenizer::from_gguf(file, "m.gguf");
}

template <class Action>
testing::AssertionResult fails_with(std::string_view phrase, const Action& action) {
  try {
    action();
    return testing::AssertionFailure() << "no error; expected " << phrase;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const bool good =
        message.find(phrase) != std::string_view::npos && message.find('\n') == std::string_view::npos;
    return good ? testing::AssertionSuccess() : testing::AssertionFailure() << message;
  }
}

std::string repeat(std::string_view part, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += part;
  return text;
}

TEST(Bpe, MergesByRankUnlessToldToTakeWholeWords) {
  EXPECT_EQ(from_json().encode("abc"), (Ids{0, 3}));
  EXPECT_EQ(from_json("", R"("ignore_merges": true,)").encode("abc"), (Ids{5}));
  EXPECT_EQ(from_json().encode(""), Ids{});
}

TEST(Bpe, UnknownCharactersAreDroppedReplacedOrFused) {
  EXPECT_EQ(from_json().encode("axyb"), (Ids{4}));
  EXPECT_EQ(from_json("", R"("unk_token": "?",)").encode("axyb"), (Ids{0, 7, 7, 1}));
  EXPECT_EQ(from_json("", R"("unk_token": "?", "fuse_unk": true,)").encode("axyb"), (Ids{0, 7, 1}));
}

TEST(Bpe, AgreesWithApplyingEachMergeInTurn) {
  std::mt19937 random(1);
  std::vector<std::string> tokens = {"a", "b"};
  std::vector<std::pair<std::string, std::string>> pairs;
  std::vector<std::string> merges;
  while (pairs.size() < 20) {
    const std::string left = tokens[random() % tokens.size()];
    const std::string right = tokens[random() % tokens.size()];
    if (left.size() + right.size() > 5 || std::count(tokens.begin(), tokens.end(), left + right) > 0)
      continue;
    tokens.push_back(left + right);
    pairs.emplace_back(left, right);
    merges.push_back(left + " " + right);
  }
  const Tokenizer tokenizer =
      from_gguf("gpt2", "gpt-2", {tokens.begin() + 2, tokens.end()}, {merges.begin(), merges.end()});
  for (int trial = 0; trial < 200; ++trial) {
    std::string word;
    std::vector<std::string> pieces(1 + random() % 30);
    for (std::string& piece : pieces) word += piece = tokens[random() % 2];
    for (const auto& pair : pairs) {
      for (auto at = pieces.begin(); at + 1 < pieces.end(); ++at) {
        if (at[0] != pair.first || at[1] != pair.second) continue;
        at[0] += at[1];
        pieces.erase(at + 1);
      }
    }
    Ids expected;
    for (const std::string& piece : pieces) expected.push_back(tokenizer.find(piece).value());
    ASSERT_EQ(tokenizer.encode(word), expected) << word;
  }
}

TEST(Gguf, SentencePieceMergesByScoreAndFallsBackToBytes) {
  const Tokenizer tokenizer =
      from_gguf("llama", "", {"▁", "a", "b", "▁a", "ab", "<s>"}, {}, {0, 0, 0, -2, -1, 0});
  const Ids ids = {256, 260, 259, 0xC3, 0xA9, 261, 259};
  EXPECT_EQ(tokenizer.encode("ab aé<s>a"), ids);
  EXPECT_EQ(tokenizer.decode(ids), "ab aé<s> a");
  EXPECT_EQ(tokenizer.bytes(259), " a");
}

TEST(Gguf, SentencePieceTokensMaySpanASpace) {
  EXPECT_EQ(from_gguf("llama", "", {"▁", "a", "a▁"}).encode("a a"), (Ids{256, 258, 257}));
}

TEST(Gguf, TheNameOfTheSplitDecidesHowDigitsGroup) {
  const auto encode = [](std::string_view pre) {
    return from_gguf("gpt2", pre, {"11", "1111"}, {"1 1", "11 11"}).encode("1111");
  };
  EXPECT_EQ(encode("gpt-2"), (Ids{257}));
  EXPECT_EQ(encode("llama-bpe"), (Ids{256, '1', '1'}));
  EXPECT_EQ(encode("qwen2"), (Ids{'1', '1', '1', '1'}));
}

TEST(Gguf, BadVocabulariesAreNamed) {
  EXPECT_TRUE(fails_with(R"(m.gguf: tokenizer.ggml.pre is "qwen")", [] { from_gguf("gpt2", "qwen", {}); }));
  EXPECT_TRUE(fails_with(R"(model is "t5")", [] { from_gguf("t5", "", {}); }));
  EXPECT_TRUE(fails_with("merges", [] { from_gguf("gpt2", "", {}, {"ab"}); }));
  EXPECT_TRUE(fails_with("scores has 257 entries for 256", [] { from_gguf("llama", "", {}, {}, {1}); }));
  EXPECT_TRUE(fails_with("tokens has 0", [] { Tokenizer::from_gguf({.model = "llama"}, ""); }));
  EXPECT_TRUE(fails_with("unknown_token_id", [] {
    Tokenizer::from_gguf({.model = "llama", .tokens = {"a"}, .unknown_id = 1}, "");
  }));
}

TEST(AddedTokens, LiteralTextNeverBecomesASpecialToken) {
  const Tokenizer tokenizer = from_gguf("gpt2", "gpt-2", {"<s>", "<u>"});
  const std::vector<TextRange> literal = {{3, 3}, {5, 9}};
  EXPECT_EQ(tokenizer.encode("<s><s><u><s>"), (Ids{256, 256, 257, 256}));
  EXPECT_EQ(tokenizer.encode("<s><s><u><s>", literal), (Ids{256, '<', 's', '>', 257, 256}));
  EXPECT_TRUE(tokenizer.is_special(256));
  EXPECT_FALSE(tokenizer.is_special(257));
}

TEST(AddedTokens, LiteralRangesFollowNormalizationAndStopMerges) {
  const Tokenizer tokenizer = from_json(kSentencePieceStages);
  const std::vector<TextRange> literal = {{6, 9}};
  EXPECT_EQ(tokenizer.encode("a <s> <s> <s>"), (Ids{6, 0, 12, 12, 12}));
  EXPECT_EQ(tokenizer.encode("a <s> <s> <s>", literal), (Ids{6, 0, 12, 6, 11, 10, 12}));
}

TEST(AddedTokens, LiteralRangesFollowRepair) {
  const std::vector<TextRange> literal = {{1, 4}};
  EXPECT_EQ(from_gguf("gpt2", "gpt-2", {"<s>"}).encode("\xFF<s><s>", literal),
            (Ids{0xEF, 0xBF, 0xBD, '<', 's', '>', 256}));
}

TEST(Json, TheSpacePrefixCanBeForcedEitherWay) {
  EXPECT_EQ(from_json(kSentencePieceStages).decode(Ids{6, 0}), "a");
  const Tokenizer without = from_json(kSentencePieceStages, "", {.add_space_prefix = false});
  EXPECT_EQ(without.encode("a a"), (Ids{0, 6, 0}));
  EXPECT_EQ(without.decode(Ids{6, 0}), " a");
  const std::string_view never =
      R"("pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never"},)";
  EXPECT_EQ(from_json(never).encode("a"), (Ids{0}));
  EXPECT_EQ(from_json(never, "", {.add_space_prefix = true}).encode("a"), (Ids{6, 0}));
}

TEST(Json, ThePostProcessorGivesTheIdsAroundAText) {
  const Tokenizer tokenizer = from_json(R"("post_processor": {"type": "Sequence", "processors": [
      {"type": "ByteLevel"},
      {"type": "TemplateProcessing", "special_tokens": {"x": {"ids": [12]}, "y": {"ids": [7, 8]}},
       "single": [{"SpecialToken": {"id": "x"}}, {"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "y"}}]},
      {"type": "RobertaProcessing", "cls": ["a", 0], "sep": ["b", 1]}]},)");
  EXPECT_EQ(Ids(tokenizer.prefix_ids().begin(), tokenizer.prefix_ids().end()), (Ids{0, 12}));
  EXPECT_EQ(Ids(tokenizer.suffix_ids().begin(), tokenizer.suffix_ids().end()), (Ids{7, 8, 1}));
  EXPECT_EQ(tokenizer.encode("a"), (Ids{0}));
}

TEST(Json, EscapesAndAByteOrderMarkAreRead) {
  const Tokenizer tokenizer = Tokenizer::from_json("\xEF\xBB\xBF\r\n" + json_file() + "\r\n", "");
  EXPECT_EQ(tokenizer.find("😀"), 13);
  EXPECT_EQ(tokenizer.find("\"\n"), 14);
  EXPECT_EQ(tokenizer.find("none"), std::nullopt);
}

TEST(Json, WhatIsUnsupportedOrInconsistentIsNamed) {
  const std::vector<std::array<std::string, 3>> cases = {
      {R"("normalizer": {"type": "Precompiled"},)", "", R"(t.json: normalizer.type is "Precompiled")"},
      {R"("pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "UnicodeScripts"}]},)", "",
       "pre_tokenizer.pretokenizers[0].type"},
      {R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(\n"}},)", "", "pre_tokenizer.pattern"},
      {R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a&&b]"}},)", "", "intersection"},
      {R"("decoder": {"type": "CTC"},)", "", "CTC"},
      {R"("post_processor": {"type": "BertProcessing", "cls": ["a", 15]},)", "",
       "cls[1] must be an id under 15"},
      {R"("added_tokens": [{"id": 4000000000, "content": "x"}],)", "", "added_tokens[0].id"},
      {R"("added_tokens": [{"id": 15, "content": ")" + repeat("x", 1025) + "\"}],", "", "limit is 1024"},
      {"", R"("type": "Unigram",)", "Unigram"},
      {"", R"("dropout": 0.1,)", "model.dropout"},
      {"", R"("end_of_word_suffix": "</w>",)", "model.end_of_word_suffix"},
      {"", R"("merges": ["c a"],)", R"(joins "c" and "a")"},
      {"", R"("vocab": {"x": 99999999999},)", "an id under"},
      {"", R"("vocab": {"x": 0},)", "one token with id 0"},
      {"", R"("vocab": {"x": 4000000},)", "an id under 65"},
      {R"("added_tokens": [{"id": 4000000, "content": "x"}],)", "", "an id under 65"},
      {R"("post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "a"}}],
           "special_tokens": {"a": {"ids": [0)" +
           repeat(",0", 64) + "]}}},",
       "", "at most 64 parts"},
      {"",
       R"("type": "WordPiece", "unk_token": "?", "continuing_subword_prefix": ")" + repeat("#", 1025) + "\",",
       "longer than 1024"},
  };
  for (const auto& row : cases) EXPECT_TRUE(fails_with(row[2], [&] { from_json(row[0], row[1]); }));
}

TEST(Json, EveryTruncationIsAnError) {
  const std::string whole = json_file(kSentencePieceStages);
  for (size_t size = 0; size < whole.size(); ++size) {
    const std::vector<char> cut(whole.data(), whole.data() + size);  // with no readable byte after it
    ASSERT_TRUE(fails_with("t.json", [&] { Tokenizer::from_json({cut.data(), size}, "t.json"); })) << size;
  }
}

TEST(Json, APatternThatBacktracksWithoutEndIsAnError) {
  const Tokenizer tokenizer =
      from_json(R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a|aa)+\\d"}},)");
  EXPECT_TRUE(fails_with("backtracks", [&] { tokenizer.encode(repeat("a", 100)); }));
}

TEST(Json, StepsThatMultiplyATextAreAnError) {
  const std::string doubling = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})";
  for (const auto& [stage, key, step] : std::vector<std::array<std::string, 3>>{
           {"normalizer", "normalizers", doubling},
           {"decoder", "decoders", doubling},
           {"pre_tokenizer", "pretokenizers", R"({"type": "ByteLevel", "use_regex": false})"},
           {"pre_tokenizer", "pretokenizers", R"({"type": "Metaspace", "replacement": "  a"})"}}) {
    const std::string stages = fmt::format(R"("{}": {{"type": "Sequence", "{}": [{}{}]}},)", stage, key,
                                           repeat(step + ",", 60), step);
    EXPECT_TRUE(fails_with("32 times as long", [&] { from_json(stages).encode("a a"); })) << step;
  }
}

TEST(Json, ARepeatedGroupMayOutgrowTheDefaultStack) {
  const Tokenizer tokenizer =
      from_json(R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a|cc)+"}},)");
  EXPECT_EQ(tokenizer.encode(repeat("a", 20'000)), Ids(20'000, 0));
}

TEST(Decoding, AStreamHoldsBackHalfACharacter) {
  StreamDecoder decoder(from_gguf("gpt2", "gpt-2", {}), /*starts_text=*/true);
  EXPECT_EQ(decoder.push(0xE2), "");
  EXPECT_EQ(decoder.push(0x82), "");
  EXPECT_EQ(decoder.push(9999), "");
  EXPECT_EQ(decoder.push(0xAC), "€");
  EXPECT_EQ(decoder.push(0xE2), "");
  EXPECT_EQ(decoder.push('a'), "\uFFFDa");
  EXPECT_EQ(decoder.push(0xF0), "");
  EXPECT_EQ(decoder.finish(), "\uFFFD");
  EXPECT_EQ(decoder.finish(), "");
}

TEST(Decoding, OnlyTheStartOfATextLosesItsSpace) {
  const Tokenizer tokenizer = from_gguf("llama", "", {"▁a"});
  EXPECT_EQ(StreamDecoder(tokenizer, /*starts_text=*/true).push(256), "a");
  EXPECT_EQ(StreamDecoder(tokenizer, /*starts_text=*/false).push(256), " a");
  EXPECT_TRUE(fails_with("token 257", [&] { tokenizer.decode(Ids{257}); }));
}

// The example of section 3.9 of the Unicode Standard, then a surrogate and an overlong form.
TEST(Decoding, InvalidBytesAreReplacedAsUnicodeRecommends) {
  const Tokenizer tokenizer = from_gguf("gpt2", "gpt-2", {});
  EXPECT_EQ(
      tokenizer.decode(Ids{0x61, 0xF1, 0x80, 0x80, 0xE1, 0x80, 0xC2, 0x62, 0x80, 0x63, 0x80, 0xBF, 0x64}),
      "a���b�c��d");
  EXPECT_EQ(tokenizer.decode(Ids{0xED, 0xA0, 0x80, 0xC0, 0xAF}), "�����");
}

TEST(Decoding, RandomBytesComeBackAsValidText) {
  std::mt19937 random(2);
  const Tokenizer byte_level = from_gguf("gpt2", "tekken", {});
  const Tokenizer sentencepiece = from_gguf("llama", "", {"▁"});
  for (int trial = 0; trial < 200; ++trial) {
    Ids ids(random() % 40);
    for (int32_t& id : ids) id = static_cast<int32_t>(random() % 256);
    const std::string bytes(ids.begin(), ids.end());
    const std::string text = byte_level.decode(ids);
    ASSERT_TRUE(is_valid_utf8(text));
    ASSERT_EQ(byte_level.decode(byte_level.encode(bytes)), text);
    ASSERT_EQ(sentencepiece.decode(sentencepiece.encode(bytes)), text);
  }
}

// Sixteen times the text would take 256 times as long if any stage were quadratic.
TEST(Time, IsNearlyLinearOnLongRuns) {
  const std::vector<std::string> tokens = {"aa", "ĠĠ", "11", "▁", "▁▁", "a", "<s>"};
  const std::vector<std::string_view> merges = {"a a", "Ġ Ġ", "1 1"};
  const std::vector<std::pair<Tokenizer, std::vector<std::string_view>>> cases = {
      {from_gguf("gpt2", "llama-bpe", tokens, merges), {"a", " ", "1", "<s"}},
      {from_gguf("gpt2", "tekken", tokens, merges), {"A"}},
      {from_gguf("llama", "", tokens), {"a", " "}},
      {from_json(R"("normalizer": {"type": "NFC"},)"), {"\u0301\u0323"}},
  };
  for (const auto& entry : cases) {
    for (const std::string_view part : entry.second) {
      const auto ticks = [&](size_t count) {
        const std::string text = repeat(part, count) + "!";
        const std::clock_t start = std::clock();
        entry.first.encode(text);
        return std::clock() - start;
      };
      EXPECT_LT(ticks(32'000), 80 * ticks(2'000) + CLOCKS_PER_SEC / 20) << part;
    }
  }
}

Tokenizer word_piece(std::string_view processor = "null", std::string_view unknown = "?") {
  const std::string file = fmt::format(
      R"({{"normalizer": {{"type": "BertNormalizer"}}, "pre_tokenizer": {{"type": "BertPreTokenizer"}},
      "decoder": {{"type": "WordPiece"}}, "post_processor": {}, "model": {{"type": "WordPiece", "unk_token": "{}",
      "max_input_chars_per_word": 6, "vocab": {{"?": 0, "a": 1, "ab": 2, "##b": 3, "##e": 4, ",": 5, "中": 6}}}}}})",
      processor, unknown);
  return Tokenizer::from_json(file, "t.json");
}

TEST(WordPiece, TakesTheLongestPiecesOrGivesUpOnTheWholeWord) {
  const Tokenizer tokenizer = word_piece();
  EXPECT_EQ(tokenizer.encode("ABbÉ,a\u200Db中a"), (Ids{2, 3, 4, 5, 2, 6, 1}));
  EXPECT_EQ(tokenizer.encode("abx\tb abbbbb abbbbbb"), (Ids{0, 0, 2, 3, 3, 3, 3, 0}));
  EXPECT_EQ(tokenizer.decode(Ids{2, 3, 5, 1}), "abb, a");
  EXPECT_TRUE(fails_with("lacks its unknown token", [] { word_piece("null", "[UNK]"); }));
}

TEST(WordPiece, GgufMarksTheStartsOfWordsAndMayKeepCase) {
  GgufVocabulary file{.model = "bert", .tokens = {"[UNK]", "▁a", "b", "▁A"}, .token_types = {3, 1, 1, 1}};
  EXPECT_EQ(Tokenizer::from_gguf(file, "m.gguf").encode("Ab b"), (Ids{1, 2, 0}));
  file.lowercase = false;
  EXPECT_EQ(Tokenizer::from_gguf(file, "m.gguf").encode("Ab b"), (Ids{3, 2, 0}));
}

TEST(PairTemplate, GivesEachTokenItsType) {
  const auto join = [](std::string_view processor) {
    const SegmentedIds joined = word_piece(processor).join_pair(Ids{1, 3}, Ids{2});
    return std::pair(joined.ids, joined.segments);
  };
  EXPECT_EQ(join("null"), std::pair(Ids{1, 3, 2}, Ids{0, 0, 1}));
  EXPECT_EQ(join(R"({"type": "BertProcessing", "cls": ["", 6], "sep": ["", 5]})"),
            std::pair(Ids{6, 1, 3, 5, 2, 5}, Ids{0, 0, 0, 0, 1, 1}));
  EXPECT_EQ(join(R"({"type": "RobertaProcessing", "cls": ["", 6], "sep": ["", 5]})"),
            std::pair(Ids{6, 1, 3, 5, 5, 2, 5}, Ids(7)));
  EXPECT_EQ(join(R"({"type": "TemplateProcessing", "special_tokens": {"s": {"ids": [5, 6]}}, "pair": [
                {"Sequence": {"id": "B", "type_id": 1}}, {"SpecialToken": {"id": "s", "type_id": 2}},
                {"Sequence": {"id": "A", "type_id": 0}}]})"),
            std::pair(Ids{2, 5, 6, 1, 3}, Ids{1, 2, 2, 0, 0}));
}

TEST(SentencePiece, MergesByRankMayCrossASpace) {
  const Tokenizer tokenizer = from_gguf("gemma4", "", {"▁", "a", ">", "▁a", ">▁a"}, {"▁ a", "> ▁a"});
  EXPECT_EQ(tokenizer.encode("a a> aé"), (Ids{257, 259, 260, 0xC3, 0xA9}));
}

}  // namespace
}  // namespace isotone
