#include <gmock/gmock.h>

#include "chat/scripted_model.h"
#include "chat/templates.h"
#include "grammar/schema.h"

namespace isotone {
namespace {

using testing::HasSubstr;
using Mode = ToolChoice::Mode;

constexpr char kUnits[] = R"({"type": "object", "properties": {"unit": {"enum": ["C", "F"]},
    "metric": {"type": "boolean"}}, "required": ["unit"], "additionalProperties": false})";
const std::vector<Tool> kTools{
    {"write", "",
     R"({"type": "object", "properties": {"text": {"type": "string"}, "line": {"type": "integer"}}})"},
    {"convert", "", kUnits},
    {"now"}};
const std::vector<Tool> kSmallTools{kTools[1], kTools[2]};

std::string hermes(const std::string& name, const std::string& arguments) {
  return "<tool_call>\n{\"name\": \"" + name + "\", \"arguments\": " + arguments + "}\n</tool_call>";
}

std::string calls_of(const Reply& reply) {
  std::string text;
  for (const ToolCall& call : reply.tool_calls) text += call.name + call.arguments;
  return text;
}

void expect_valid_calls(const Reply& reply) {
  EXPECT_EQ(reply.finish_reason, FinishReason::tool_calls) << reply.text << calls_of(reply);
  for (const ToolCall& call : reply.tool_calls) {
    ASSERT_THAT(call.name, testing::AnyOf("convert", "now"));
    const char* schema = call.name == "now" ? R"({"maxProperties": 0})" : kUnits;
    EXPECT_TRUE(grammar::Schema::parse(schema, "schema").accepts(call.arguments)) << call.arguments;
  }
}

struct Style {
  std::string source;
  std::string script;
  std::string calls;
};

std::vector<Style> all_styles() {
  return {
      {chat_template(kHermesCalls), hermes("write", R"({"text": "🌍"})") + "\n" + hermes("now", "{}"),
       R"(write{"text": "🌍"}now{})"},
      {chat_template(kXmlCalls),
       "<tool_call>\n<function=write>\n<parameter=text>\n    "
       "12\n\n</parameter>\n<parameter=line>\n12\n</parameter>\n"
       "</function>\n</tool_call>\n<tool_call>\n<function=convert>\n<parameter=unit>\nC\n</parameter>\n"
       "<parameter=metric>\nTrue\n</parameter>\n</function>\n</tool_call>",
       R"(write{"text": "    12\n", "line": 12}convert{"unit": "C", "metric": true})"},
      {chat_template(kLlamaCalls), R"({"name": "write", "parameters": {"line": 1}})", R"(write{"line": 1})"},
      {chat_template(kMistralCalls), "[TOOL_CALLS]now[CALL_ID]abcdef123[ARGS]{}", "now{}"},
      {chat_template(kGraniteCalls),
       R"(<|tool_call|>[{"name": "now", "arguments": {}}, {"name": "write", "arguments": {}}])",
       "now{}write{}"},
      {chat_template(kGraniteCalls), R"(<tool_call>[{"name": "now", "arguments": {}}])", "now{}"},
      {chat_template(kLfmCalls),
       R"x(<|tool_call_start|>[convert(unit="F", metric=False), now()]<|tool_call_end|>)x",
       R"(convert{"unit":"F", "metric":false}now{})"},
      {chat_template(kGemmaCalls), R"(<|tool_call>call:write{line:3,text:<|"|>"a"<|"|>}<tool_call|>)",
       R"(write{"line":3,"text":"\"a\""})"},
      {kHarmony, R"(<|channel|>commentary to=functions.write <|constrain|>json<|message|>{"line":1}<|call|>)",
       R"(write{"line":1})"},
  };
}

TEST(ChatReply, EachStylesCallsPassItsGrammarAndAreParsed) {
  for (const Style& style : all_styles()) {
    ScriptedModel model(style.source);
    for (const Mode mode : {Mode::automatic, Mode::required}) {
      const Reply reply = model.chat(style.script, {.tools = kTools, .tool_choice = {mode}});
      EXPECT_EQ(calls_of(reply), style.calls);
      EXPECT_EQ(reply.text, "");
      EXPECT_EQ(reply.finish_reason, FinishReason::tool_calls) << style.script;
    }
  }
}

TEST(ChatReply, ToolChoiceIsEnforcedInEachStyle) {
  for (const Style& style : all_styles()) {
    SCOPED_TRACE(style.script);
    ScriptedModel model(style.source);
    const Reply named = model.chat(
        "No.", {.tools = kSmallTools, .tool_choice = {Mode::required, "convert"}, .reasoning = false});
    expect_valid_calls(named);
    EXPECT_THAT(named.tool_calls, testing::ElementsAre(testing::Field(&ToolCall::name, "convert")));
    EXPECT_EQ(named.text, "");
    const Reply one = model.chat(style.script, {.tools = kTools, .tool_choice = {.parallel = false}});
    EXPECT_EQ(one.tool_calls.size(), 1);
    const Reply none = model.chat(style.script, {.tools = kTools, .tool_choice = {Mode::none}});
    EXPECT_EQ(calls_of(none), "");
    EXPECT_NE(none.text, style.script);
  }
}

TEST(ChatReply, ACallOnceOpenedHasAKnownNameAndValidArguments) {
  ScriptedModel model(chat_template(kHermesCalls));
  for (const std::string& script : {hermes("rm", "{}"), hermes("convert", R"({"unit": "K"})")}) {
    const Reply reply = model.chat("So.\n" + script, {.tools = kSmallTools});
    EXPECT_EQ(reply.text, "So.");
    expect_valid_calls(reply);
  }
  const Reply words = model.chat("No <tool> fits.\n", {.tools = kSmallTools});
  EXPECT_EQ(words.text, "No <tool> fits.\n");
  EXPECT_EQ(words.finish_reason, FinishReason::stop);
}

TEST(ChatReply, ACallThatIsCutOffEndsWithLength) {
  const std::string script = hermes("write", "{\"text\": \"" + std::string(100, 'x') + "\"}");
  const Reply reply =
      ScriptedModel(chat_template(kHermesCalls)).chat(script, {.max_tokens = 60, .tools = kTools});
  EXPECT_THAT(calls_of(reply), testing::MatchesRegex("write\\{\"text\": \"x+"));
  EXPECT_EQ(reply.text, "");
  EXPECT_EQ(reply.finish_reason, FinishReason::length);
}

TEST(ChatReply, ACallThatIsCutOffBeforeItsNameLeavesNoMarkup) {
  const Reply reply = ScriptedModel(chat_template(kHermesCalls))
                          .chat("So." + hermes("now", "{}"), {.max_tokens = 9, .tools = kTools});
  EXPECT_EQ(reply.text + calls_of(reply), "So.");
  EXPECT_EQ(reply.finish_reason, FinishReason::length);
}

TEST(ChatReply, ListsAndStringsMayBeInTheStylesOwnNotation) {
  const std::vector<Tool> tools{
      {"f", "", R"({"properties": {"a": {"type": "array", "items": {"type": "string"}}}})"}};
  const Reply python =
      ScriptedModel(chat_template(kLfmCalls))
          .chat(R"x(<|tool_call_start|>[f(a=['b\'\n', "c"])]<|tool_call_end|>)x", {.tools = tools});
  EXPECT_EQ(calls_of(python), R"(f{"a":["b'\n", "c"]})");
  const Reply braces =
      ScriptedModel(chat_template(kGemmaCalls))
          .chat(R"(<|tool_call>call:f{a:[<|"|>b<|"|>,<|"|>c<|"|>]}<tool_call|>)", {.tools = tools});
  EXPECT_EQ(calls_of(braces), R"(f{"a":["b","c"]})");
}

TEST(ChatReply, IdsRepeatForARequestAndDifferBetweenCallsAndTurns) {
  ScriptedModel model(chat_template(kHermesCalls));
  const std::string script = hermes("now", "{}") + hermes("now", "{}");
  const std::vector<ToolCall> first = model.chat(script, {.tools = kTools}).tool_calls;
  EXPECT_EQ(first.at(0).id, model.chat(script, {.tools = kTools}).tool_calls.at(0).id);
  EXPECT_NE(first.at(0).id, first.at(1).id);
  const std::vector<Message> longer{{"user", "Hi"}, {.role = "assistant", .tool_calls = {first[0]}}};
  EXPECT_NE(first[0].id, model.chat(script, {.tools = kTools}, longer).tool_calls.at(0).id);
  const Reply mistral =
      ScriptedModel(chat_template(kMistralCalls)).chat("[TOOL_CALLS]", {.tools = {kTools[2]}});
  EXPECT_THAT(mistral.tool_calls.at(0).id, testing::MatchesRegex("[a-zA-Z0-9]{9}"));
}

TEST(ChatReply, ASchemaHoldsWithReasoningOffAndOn) {
  ScriptedModel model(chat_template(kHermesCalls, kThinksIfAsked));
  const std::string thought = "Not " + hermes("now", "{}");
  for (const bool reasoning : {false, true}) {
    const Reply reply =
        model.chat(thought + "\n</think>\n\nCelsius.", {.schema = kUnits, .reasoning = reasoning});
    EXPECT_TRUE(grammar::Schema::parse(kUnits, "schema").accepts(reply.text)) << reply.text;
    EXPECT_EQ(reply.reasoning, reasoning ? thought : "");
    EXPECT_EQ(reply.finish_reason, FinishReason::stop);
  }
  const Reply harmony = ScriptedModel(kHarmony).chat(
      R"(<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>{"unit":"F"})",
      {.schema = kUnits});
  EXPECT_EQ(harmony.reasoning + harmony.text, R"(Hm.{"unit":"F"})");
}

TEST(ChatReply, ASchemaAndToolsLeaveTheChoiceToTheModel) {
  ScriptedModel model(chat_template(kHermesCalls, kThinksIfAsked));
  const GenerateOptions options{.schema = R"({"type": "string"})", .tools = kTools};
  const std::string thought = hermes("write", "{}") + "</think>";
  EXPECT_EQ(calls_of(model.chat(thought + hermes("now", "{}"), options)), "now{}");
  EXPECT_EQ(model.chat(thought + "\"<tool_call>\"", options).text, "\"<tool_call>\"");
}

TEST(ChatReply, AStopEndsTheTextButNotReasoningOrCalls) {
  ScriptedModel model(chat_template(kHermesCalls, kThinksIfAsked));
  const GenerateOptions options{.stop = {{"xyz"}}, .tools = kTools};
  const Reply stopped = model.chat("xyz</think>世界 xy xyz more", options);
  EXPECT_EQ(stopped.reasoning + "|" + stopped.text + "|" + stopped.stop_text, "xyz|世界 xy |xyz");
  const Reply called = model.chat("</think>xy" + hermes("write", R"({"text": "xyz"})"), options);
  EXPECT_EQ(called.text + calls_of(called), R"(xywrite{"text": "xyz"})");
}

TEST(ChatReply, AContinuationIsAllText) {
  const Reply reply =
      ScriptedModel(chat_template("", kThinksIfAsked))
          .chat(" <think>so", {.continue_last = true}, {{"user", "Hi"}, {"assistant", "Well,"}});
  EXPECT_EQ(reply.text, " <think>so");
}

TEST(ChatReply, HardSchemasAreAccepted) {
  const std::vector<Tool> tools{
      {"now", "", R"({"type": "object", "properties": {}})", true},
      {"write", "", R"({"properties": {"a": {"properties": {"b": {"type": "string", "maxLength": 10000}}}}})",
       true}};
  const std::string arguments = R"({"a": {"b": "c"}})";
  const Reply reply = ScriptedModel(chat_template(kHermesCalls))
                          .chat(hermes("now", "{}") + hermes("write", arguments), {.tools = tools});
  EXPECT_EQ(calls_of(reply), "now{}write" + arguments);
}

TEST(ChatReply, AKeywordThatCannotBeEnforcedRefusesAStrictToolAndWarnsOfAnother) {
  ScriptedModel model(chat_template(kHermesCalls));
  std::string parameters = kUnits;
  parameters.insert(parameters.find("\"enum\""), R"("pattern": "(", )");
  const std::string script = hermes("convert", R"({"unit": "K"})");
  const std::string error = error_of([&] {
    model.chat(script, {.tools = {{"convert", "", parameters, true}}});
  });
  EXPECT_THAT(error, testing::AllOf(HasSubstr("tools[0].parameters"), HasSubstr("/properties/unit")));
  EXPECT_EQ(model.warnings, "");
  expect_valid_calls(model.chat(script, {.tools = {{"convert", "", parameters}}}));
  EXPECT_THAT(model.warnings, HasSubstr(error));
}

TEST(ChatReply, ToolsShareOneBoundOnTheirWork) {
  ScriptedModel model(chat_template(kHermesCalls));
  // Each spends a whole schema's budget at once, and alone would fall back to its outline.
  std::vector<Tool> tools;
  for (const char* name : {"a", "b", "c", "d", "e"})
    tools.push_back({name, "", R"({"properties": {"x": {"contains": {}, "minContains": 900000}}})"});
  EXPECT_THAT(error_of([&] { model.chat("Hi", {.tools = tools}); }),
              HasSubstr("too complex to compile together"));
  tools.pop_back();
  EXPECT_EQ(model.chat("Hi", {.tools = tools}).text, "Hi");
}

TEST(ChatReply, ARawPromptRefusesTools) {
  EXPECT_THAT(error_of([] { Model("fixtures/llama").complete("a", {.tools = kTools}); }),
              HasSubstr("need a chat"));
}

}  // namespace
}  // namespace isotone
