#include "text/reply/parser.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "model/chat_formats.h"
#include "text/tokenizer/utf8.h"

namespace isotone {
namespace {

const ReplyStyles& styles() {
  static const ReplyStyles kStyles = read_reply_styles();
  return kStyles;
}

template <class Style>
const Style* named(const std::vector<Style>& all, std::string_view name) {
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const Style& style) { return style.name == name; });
  return found != all.end() ? &*found : nullptr;
}

ReplySyntax syntax_of(std::string_view calls, std::string_view reasoning = "think") {
  const ParameterType number_or_text{.accepts = [](std::string_view json) { return json != "7"; }};
  return {.reasoning = named(styles().reasoning, reasoning),
          .calls = named(styles().calls, calls),
          .tools = {
              {"get", {{"text", {.other = false}}, {"value", {.string = false}}, {"either", number_or_text}}},
              {"get_all"}}};
}

// Such as `R(reasoning) T(text) C(name) A(arguments)`, with `!` after a broken call.
std::string parse_pieces(const ReplySyntax& syntax, const std::vector<std::string>& texts) {
  ReplyParser parser(syntax);
  std::vector<ReplyPiece> joined;
  const auto add = [&](const std::vector<ReplyPiece>& pieces) {
    for (const ReplyPiece& piece : pieces) {
      EXPECT_TRUE(is_valid_utf8(piece.text));
      add_piece(joined, piece.kind, piece.text);
    }
  };
  for (const std::string& text : texts) add(parser.push(text));
  add(parser.finish(/*cut_off=*/false));
  std::string shown;
  for (const ReplyPiece& piece : joined) {
    shown +=
        std::string(shown.empty() ? "" : " ") + "TRCA"[static_cast<int>(piece.kind)] + "(" + piece.text + ")";
  }
  return parser.has_broken_call() ? shown + "!" : shown;
}

// Pieces of 1 to `longest` characters.
std::vector<std::string> divide(std::string_view text, unsigned longest, std::mt19937& random) {
  std::vector<std::string> pieces;
  for (unsigned left = 0; !text.empty(); --left) {
    if (left == 0) {
      left = 1 + random() % longest;
      pieces.emplace_back();
    }
    const size_t size = first_character(text).size;
    pieces.back() += text.substr(0, size);
    text.remove_prefix(size);
  }
  return pieces;
}

// The result for the whole text, which every division of it must give too.
std::string parse(const ReplySyntax& syntax, const std::string& text) {
  std::string whole = parse_pieces(syntax, {text});
  std::mt19937 random(1);
  for (const unsigned longest : {1, 3, 20}) {
    EXPECT_EQ(parse_pieces(syntax, divide(text, longest, random)), whole) << text;
  }
  return whole;
}

struct Sample {
  const char* calls;
  const char* reasoning;
  const char* reply;
  const char* parsed;
};

constexpr Sample kSamples[] = {
    {"hermes", "think",
     "<think>\nHm.\n</think>\n\nSure é.\n<tool_call>\n{\"name\": \"get\", \"arguments\": {\"a\": [1, {\"b\": "
     "\"}\\\"🌍\"}]}}\n</tool_call>\n<tool_call>{\"name\":\"get_all\",\"arguments\":{}}</tool_call>\n",
     R"(R(Hm.) T(Sure é.) C(get) A({"a": [1, {"b": "}\"🌍"}]}) C(get_all) A({}))"},
    {"xml", "think",
     "<tool_call>\n<function=get>\n<parameter=text>\n    "
     "12\n\"é\"\n\n</parameter>\n<parameter=value>\n[True, "
     "\"</parameter>\"]\n</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=get_all>\n</"
     "function>\n"
     "</tool_call>",
     R"(C(get) A({"text": "    12\n\"é\"\n", "value": [true, "</parameter>"]}) C(get_all) A({}))"},
    {"mistral-list", "mistral",
     R"([THINK]Hm.[/THINK][TOOL_CALLS] [{"name": "get", "arguments": {"a": 1}, "id": "abcdef123"}, )"
     R"({"name": "get_all", "arguments": {}}])",
     R"(R(Hm.) C(get) A({"a": 1}) C(get_all) A({}))"},
    {"mistral-id", "", R"([TOOL_CALLS]get[CALL_ID]abcdef123[ARGS]{"a": -1.5e3})",
     R"(C(get) A({"a": -1.5e3}))"},
    {"mistral", "", R"(So[TOOL_CALLS]get_all[ARGS]{}[TOOL_CALLS]get[ARGS]{"a": null})",
     R"(T(So) C(get_all) A({}) C(get) A({"a": null}))"},
    {"harmony", "harmony",
     "<|channel|>analysis<|message|>Use "
     "to=functions.get<|end|><|start|>assistant<|channel|>commentary<|message|>"
     "Wait.<|end|><|start|>assistant<|channel|>commentary to=functions.get "
     "<|constrain|>json<|message|>{\"a\":1}",
     R"(R(Use to=functions.get) T(Wait.) C(get) A({"a":1}))"},
    {"harmony", "harmony", " to=functions.get_all<|channel|>commentary json<|message|>{}",
     "C(get_all) A({})"},
    {"harmony", "harmony",
     "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
     "R(Hm.) T(Yes.)"},
    {"gemma4", "gemma4",
     "<|channel>thought\nHm.\n<channel|><|tool_call>call:get{a:<|\"|> "
     "\\n\"x\"\n<|\"|>,b:{c:[1,<|\"|><|\"|>],d:true}}"
     "<tool_call|>",
     R"(R(Hm.) C(get) A({"a":" \\n\"x\"\n","b":{"c":[1,""],"d":true}}))"},
    {"lfm2", "think",
     R"x(<|tool_call_start|>[get(a='it\'s "\x41\d"', b=[None, False], c={"d": 1}), get_all()]<|tool_call_end|>)x",
     R"(C(get) A({"a":"it's \"\u0041\\d\"", "b":[null, false], "c":{"d": 1}}) C(get_all) A({}))"},
    {"phi4", "", R"(<|tool_call|>[{"name": "get", "arguments": {}}]<|/tool_call|>)", "C(get) A({})"},
    {"granite3", "granite3", R"(<think>Hm.</think><response>So.</response>)", "R(Hm.) T(So.)"},
    {"granite3", "", R"(<|tool_call|>[{"name": "get", "arguments": {"a": "b"}}])", R"(C(get) A({"a": "b"}))"},
    {"llama3", "", R"(<|python_tag|>{"name": "get", "parameters": {"a": 1}})", R"(C(get) A({"a": 1}))"},
    {"llama3", "", R"({"name": "Ada", "parameters": 3})", R"(T({"name": "Ada", "parameters": 3}))"},
};

TEST(ReplyParser, ReadsEveryStyle) {
  for (const Sample& sample : kSamples) {
    EXPECT_EQ(parse(syntax_of(sample.calls, sample.reasoning), sample.reply), sample.parsed);
  }
}

TEST(ReplyParser, ADamagedReplyGivesTheSameResultHoweverItIsDivided) {
  std::mt19937 random(2);
  for (const Sample& sample : kSamples) {
    const ReplySyntax syntax = syntax_of(sample.calls, sample.reasoning);
    for (int round = 0; round < 12; ++round) {
      std::vector<std::string> parts = divide(sample.reply, 6, random);
      parts[random() % parts.size()] = parts[random() % parts.size()];
      if (round % 2 == 0) parts.resize(1 + random() % parts.size());
      std::string damaged;
      for (const std::string& part : parts) damaged += part;
      parse(syntax, damaged);
    }
  }
}

TEST(ReplyParser, PlainTextIsExact) {
  for (const std::string text : {" \n Hello <b>\n\n", "<thin", "a <think>b</think> <tool_ca", "\n"}) {
    EXPECT_EQ(parse(syntax_of("hermes"), text), "T(" + text + ")");
  }
}

TEST(ReplyParser, TagsInsideReasoningAreNotCalls) {
  const std::string call = R"(<tool_call>{"name": "get", "arguments": {}}</tool_call>)";
  ReplySyntax syntax = syntax_of("hermes");
  EXPECT_EQ(parse(syntax, "<think>" + call + "</think>\n\n    code"), "R(" + call + ") T(    code)");
  syntax.start = ReplyStart::in_reasoning;
  EXPECT_EQ(parse(syntax, call + "\n</thi"), "R(" + call + "\n</thi)");
}

TEST(ReplyParser, NothingInsideAJsonAnswerIsMarkup) {
  ReplySyntax syntax = syntax_of("mistral", "granite3");
  syntax.text_is_json = true;
  EXPECT_EQ(parse(syntax, "\n \"[TOOL_CALLS]get[ARGS]{}</response>\""),
            "T(\"[TOOL_CALLS]get[ARGS]{}</response>\")");
}

TEST(ReplyParser, WhatIsNoCallIsText) {
  for (const std::string text : {R"(Use <tool_call> tags.)", R"(<tool_call>{"name": "put", "arguments": {}})",
                                 "So.\n<tool_call>\n{\"name\": \"ge"}) {
    EXPECT_EQ(parse(syntax_of("hermes"), text), "T(" + text + ")");
  }
  const std::string broken = R"(<tool_call>{"name": "get", "arguments": {"a": oops}}</tool_call>)";
  EXPECT_EQ(parse(syntax_of("hermes"), broken), R"(C(get) A({"a": ) T()" + broken + ")!");
}

TEST(ReplyParser, ACallIsWholeOnceItsArgumentsAre) {
  const std::string start = R"(<tool_call>{"name": "get", "arguments": {"a": "b)";
  EXPECT_EQ(parse(syntax_of("hermes"), start), R"(C(get) A({"a": "b)!)");
  EXPECT_EQ(parse(syntax_of("hermes"), start + "\"}}\n</tool"), R"(C(get) A({"a": "b"}))");
}

TEST(ReplyParser, ArgumentsStreamAsTheyCome) {
  const ReplySyntax syntax = syntax_of("xml");
  ReplyParser parser(syntax);
  EXPECT_EQ(parser.push("<tool_call>\n<function=get>\n<parameter=text>\nab").back().text, R"({"text": "ab)");
  EXPECT_EQ(parser.push("c\n").back().text, "c");
  EXPECT_EQ(parser.push("d").back().text, "\\nd");
}

TEST(ReplyParser, TheSchemaTypesATaggedValue) {
  const auto value = [](const std::string& key, const std::string& text) {
    const std::string parsed = parse(syntax_of("xml"), "<tool_call><function=get><parameter=" + key + ">\n" +
                                                           text + "\n</parameter></function></tool_call>");
    return parsed.substr(parsed.find(": ") + 2, parsed.size() - parsed.find(": ") - 4);
  };
  EXPECT_EQ(value("text", "12"), "\"12\"");
  EXPECT_EQ(value("text", ""), "\"\"");
  EXPECT_EQ(value("value", "12"), "12");
  EXPECT_EQ(value("either", "12"), "12");
  EXPECT_EQ(value("either", "None"), "null");
  EXPECT_EQ(value("either", "7"), "\"7\"");
  EXPECT_EQ(value("either", "12 "), "\"12 \"");
  EXPECT_EQ(value("either", "\"a\""), R"("\"a\"")");
  EXPECT_EQ(value("either", ""), "\"\"");
  EXPECT_EQ(value("either", std::string(500, 'a')), '"' + std::string(500, 'a') + '"');
}

}  // namespace
}  // namespace isotone
