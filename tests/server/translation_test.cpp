#include <fmt/format.h>
#include <gmock/gmock.h>

#include "server/client.h"
#include "server/conversation.h"
#include "server/messages_request.h"
#include "server/responses_request.h"
#include "server/sampling_fields.h"

namespace isotone::server {
namespace {

using testing::ElementsAre;
using testing::Pair;

const Model& generator() { return tiny_models().generator->model; }

GenerateOptions sampling(std::string_view json) {
  return read_sampling(Document(json).root(), generator().info()).options;
}

Generation chat(std::string_view json) {
  Generation generation;
  read_chat(Document(json).root(), generator(), generation);
  return generation;
}

Generation response(std::string_view json) {
  return read_responses_request(Document(json).root(), generator()).generation;
}

Generation message(std::string_view json) {
  return read_messages_request(Document(json).root(), generator()).generation;
}

// A line for each message and each tool.
std::string outline(const Generation& generation) {
  std::string text;
  for (const Message& one : generation.messages) {
    text += fmt::format("{}|{}|{}|{}", one.role, one.content, one.reasoning, one.tool_call_id);
    for (const ToolCall& call : one.tool_calls)
      text += fmt::format("|{} {} {}", call.id, call.name, call.arguments);
    text += '\n';
  }
  for (const Tool& tool : generation.options.tools) {
    text += fmt::format("{}|{}|{}|{}\n", tool.name, tool.description, tool.parameters, tool.strict);
  }
  const ToolChoice& choice = generation.options.tool_choice;
  return text +
         fmt::format("{} {} {}", choice.mode == ToolChoice::Mode::required, choice.name, choice.parallel);
}

TEST(Translation, ThreeFormatsOfOneConversationAreOneRequest) {
  const std::string expected =
      "system|Be brief.||\n"
      "user|Rain\nin Oslo?||\n"
      "assistant|Checking.|Ask.||c1 weather {\"city\":\"Oslo\"}\n"
      "tool|Dry||c1\n"
      "user|Thanks||\n"
      "weather|Looks up.|{\"type\":\"object\",\"maxProperties\":1.0}|true\n"
      "true weather false";
  EXPECT_EQ(outline(chat(R"({"messages": [
      {"role": "developer", "content": "Be brief."},
      {"role": "user", "content": [{"type": "text", "text": "Rain"}, {"type": "text", "text": "in Oslo?"}]},
      {"role": "assistant", "content": "Checking.", "reasoning_content": "Ask.", "refusal": null, "audio": null,
       "tool_calls": [{"id": "c1", "type": "function",
                       "function": {"name": "weather", "arguments": "{\"city\":\"Oslo\"}"}}]},
      {"role": "tool", "tool_call_id": "c1", "content": "Dry"},
      {"role": "user", "content": "Thanks"}],
    "tools": [{"type": "function", "function": {"name": "weather", "description": "Looks up.", "strict": true,
               "parameters": {"type": "object", "maxProperties": 1.0}}}],
    "tool_choice": {"type": "function", "function": {"name": "weather"}}, "parallel_tool_calls": false})")),
            expected);
  EXPECT_EQ(outline(response(R"({"instructions": "Be brief.", "input": [
      {"role": "user", "content": [{"type": "input_text", "text": "Rain"}, {"type": "input_text", "text": "in Oslo?"}]},
      {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Ask."}]},
      {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Checking."}]},
      {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{\"city\":\"Oslo\"}"},
      {"type": "function_call_output", "call_id": "c1", "output": "Dry"},
      {"role": "user", "content": "Thanks"}],
    "tools": [{"type": "function", "name": "weather", "description": "Looks up.", "strict": true,
               "parameters": {"type": "object", "maxProperties": 1.0}}],
    "tool_choice": {"type": "function", "name": "weather"}, "parallel_tool_calls": false})")),
            expected);
  EXPECT_EQ(outline(message(R"({"system": [{"type": "text", "text": "x-anthropic-billing-header: cch=1;"},
                {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
    "messages": [
      {"role": "user", "content": [{"type": "text", "text": "Rain"}, {"type": "text", "text": "in Oslo?"}]},
      {"role": "assistant", "content": [{"type": "thinking", "thinking": "Ask.", "signature": "x"},
        {"type": "text", "text": "Checking."},
        {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}]},
      {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "Dry"}]},
        {"type": "text", "text": "Thanks"}]}],
    "tools": [{"name": "weather", "description": "Looks up.", "strict": true,
               "input_schema": {"type": "object", "maxProperties": 1.0}}],
    "tool_choice": {"type": "tool", "name": "weather", "disable_parallel_tool_use": true}})")),
            expected);
}

TEST(Translation, NullLeavesASettingToTheModel) {
  const GenerateOptions options =
      sampling(R"({"temperature": null, "stop": null, "seed": null, "max_tokens": null})");
  EXPECT_FALSE(options.temperature || options.stop || options.seed || options.max_tokens);
}

TEST(Translation, TakesOtherServersSpellings) {
  const GenerateOptions options = sampling(
      R"({"n_predict": -1, "top_k": -1, "repeat_penalty": 1.5, "seed": -1, "stop": "x", "logit_bias": [[5, 2], [6, false]]})");
  EXPECT_EQ(options.max_tokens, generator().info().context);
  EXPECT_EQ(options.top_k, 0);
  EXPECT_EQ(options.repetition_penalty, 1.5);
  EXPECT_FALSE(options.seed);
  EXPECT_THAT(*options.stop, ElementsAre("x"));
  EXPECT_THAT(options.logit_bias, ElementsAre(Pair(5, 2), Pair(6, -100)));
}

TEST(Translation, TakesLargeNumbers) {
  EXPECT_EQ(sampling(R"({"max_tokens": 1e30})").max_tokens, generator().info().context);
  EXPECT_EQ(sampling(R"({"seed": 4294967295})").seed, 4294967295);
  EXPECT_NE(sampling(R"({"seed": 18446744073709551000})").seed,
            sampling(R"({"seed": 18446744073709551001})").seed);
  EXPECT_NE(sampling(R"({"seed": 4294967297})").seed, sampling(R"({"seed": 1})").seed);
}

TEST(Translation, TurnsReasoningOnAndOff) {
  const std::string hello = R"({"input": "Hi", "messages": [{"role": "user", "content": "Hi"}])";
  EXPECT_FALSE(chat(hello + "}").options.reasoning.has_value());
  EXPECT_EQ(chat(hello + R"(, "reasoning_effort": "none"})").options.reasoning, false);
  EXPECT_EQ(chat(hello + R"(, "chat_template_kwargs": {"enable_thinking": false}})").options.reasoning,
            false);
  EXPECT_EQ(message(hello + "}").options.reasoning, false);
  for (const Generation& low :
       {chat(hello + R"(, "reasoning_effort": "minimal"})"),
        response(hello + R"(, "reasoning": {"effort": "low", "summary": "auto"}})"),
        message(hello + R"(, "thinking": {"type": "enabled", "budget_tokens": 1024}})")}) {
    EXPECT_EQ(low.options.reasoning, true);
    EXPECT_EQ(low.options.template_variables, R"({"reasoning_effort":"low"})");
  }
}

TEST(Translation, AnAssistantsLastMessageIsContinuedForAnthropic) {
  EXPECT_TRUE(
      message(
          R"({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well,"}]})")
          .options.continue_last);
}

TEST(Translation, AllowedToolsLeaveOutTheOthers) {
  const Generation generation = response(R"({"input": "Hi",
      "tools": [{"type": "function", "name": "a"}, {"type": "function", "name": "b"}],
      "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "b"}]}})");
  EXPECT_EQ(outline(generation), "user|Hi||\nb|||false\ntrue  true");
}

TEST(JsonText, EscapesAndRepairsText) {
  EXPECT_EQ(JsonText(std::string_view("a\"\\\n\0\x1f\xc3\xa9\xff\xe2\x80\xa8\xf0\x9f", 14)).text(),
            R"("a\"\\\n\u0000\u001fé\ufffd\u2028\ufffd\ufffd")");
  EXPECT_EQ(object({{"a", list({1, 0.1F, true, nullptr, NAN})}, {"b", object()}}).text(),
            R"({"a":[1,0.1,true,null,null],"b":{}})");
}

}  // namespace
}  // namespace isotone::server
