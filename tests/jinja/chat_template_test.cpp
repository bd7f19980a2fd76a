#include "text/chat_template.h"

#include <gtest/gtest.h>

#include <array>
#include <nlohmann/json.hpp>
#include <thread>

#include "isotone/error.h"
#include "text/jinja/conversation.h"
#include "text/jinja/render.h"

namespace isotone {
namespace {

constexpr std::string_view kTurns =
    "{{ bos_token }}{% for m in messages %}{{ '<|' + m.role + '|>' + m.content|trim + '<|end|>' }}{% endfor "
    "%}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}";
constexpr std::string_view kGreeting = R"({"messages": [{"role": "user", "content": " Hé <|end|> "}]})";

// The prompt, with «» around each part that came from the conversation.
std::string marked(RenderedChat chat) {
  for (auto range = chat.literal.rbegin(); range != chat.literal.rend(); ++range) {
    chat.text.insert(range->end, "»").insert(range->begin, "«");
  }
  return chat.text;
}

// The marked prompt, or the message of the usage error.
std::string prompt(std::string_view text, std::string_view conversation, std::string_view variables = "{}") {
  try {
    return marked(ChatTemplate(text, "t").render(parse_json(conversation, "c"), parse_json(variables, "v")));
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::usage) << error.what();
    return error.what();
  }
}

std::string with_message(const std::string& fields) { return R"({"messages": [{)" + fields + "}]}"; }

std::string with_arguments(const std::string& arguments) {
  return with_message(R"("role": "assistant", "tool_calls": [{"function": {"arguments": )" + arguments +
                      "}}]");
}

TEST(ChatTemplate, MarksContentsButNotRolesOrVariables) {
  EXPECT_EQ(prompt(kTurns, kGreeting, R"({"bos_token": "<s>", "add_generation_prompt": true})"),
            "<s><|user|>«Hé <|end|>»<|end|><|assistant|>");
}

TEST(ChatTemplate, MarksSurviveEveryStringOperation) {
  const std::string conversation = with_message(R"("role": "user", "content": "aß <b>\n")");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{{ ('x' ~ c ~ 'y')[2:] }}", "«ß <b>\n»y"},
      {"{{ ('x' + c)[::-2] }}", "«\nb a»"},
      {"{{ c.split()|join('+') }}", "«aß»+«<b>»"},
      {"{{ c.replace(' ', '_').rstrip() }}", "«aß»_«<b>»"},
      {"{{ 'x-y'|replace('-', c[0]) }}", "x«a»y"},
      {"{{ ('x' ~ c)|upper }}", "X«ASS <B>\n»"},
      {"{{ c|e }}", "«aß &lt;b&gt;\n»"},
      {"{{ {'k': c}|tojson(true) }}", R"({"k": "«a\u00df <b>\n»"})"},
      {"{{ [c] }}", R"(['«aß <b>\n»'])"},
      {"{{ '(%3s)' % c[0] }}{{ '({:2})'.format(c[1]) }}", "(  «a»)(«ß» )"},
      {"{{ c.format() }}{{ '|' }}{{ c % () }}", "«aß <b>\n»|«aß <b>\n»"},
      {"{{ (c ~ c[0])|indent(1) }}", "«aß <b>»\n «a»"},
      {"{{ (c[0] ~ '.') * 3 }}", "«a».«a».«a»."},
      {"{% for x in c[:2] %}{{ x }}.{% endfor %}", "«a».«ß»."},
      {"{% macro m(x) %}({{ x }}){% endmacro %}{% set s %}{{ m(c[0]) }}{% endset %}{{ s }}", "(«a»)"},
      {"{% generation %}{{ c[0] }}{{ c[1] }}{% endgeneration %}", "«aß»"},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(prompt("{% set c = messages[0].content %}" + text, conversation), expected) << text;
  }
}

TEST(ChatTemplate, MarksTheKeysAndValuesOfToolsAndDocuments) {
  EXPECT_EQ(
      prompt(
          "{{ tools|tojson }}{{ documents[0].a }}",
          R"({"messages": [{"role": "user", "content": ""}], "tools": [{"a": ["b", 18446744073709551615]}]})",
          R"({"documents": [{"a": "c"}]})"),
      R"([{"«a»": ["«b»", 18446744073709551615]}]«c»)");
}

TEST(ChatTemplate, ParsesArgumentsSentAsAString) {
  constexpr std::string_view kText = "{{ messages[0].tool_calls[0].function.arguments }}";
  EXPECT_EQ(prompt(kText, with_arguments(R"("{\"z\": \"x\", \"a\": 1.0}")")), "{'«z»': '«x»', '«a»': 1.0}");
  EXPECT_EQ(prompt(kText, with_arguments(R"({"z": "x"})")), "{'«z»': '«x»'}");
  EXPECT_EQ(prompt(kText, with_arguments(R"("")")), "{}");
  EXPECT_TRUE(prompt(kText, with_arguments(R"("{\"z\": ")"))
                  .starts_with("messages[0].tool_calls[0].function.arguments: not valid JSON"));
}

TEST(ChatTemplate, PreparesMessagesAsTransformersDoes) {
  EXPECT_EQ(prompt("{% set m = messages[0] %}{{ [m.content is defined, m.thinking, m.reasoning_content] }}",
                   with_message(R"("role": "assistant", "content": null, "reasoning": "r")")),
            "[False, '«r»', '«r»']");
  EXPECT_EQ(prompt("{{ [tools, documents, add_generation_prompt] }}", kGreeting), "[None, None, False]");
}

TEST(ChatTemplate, NamesWhatIsWrongWithAConversation) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[]", "a conversation must be an object"},
      {"{}", "messages must be an array"},
      {R"({"messages": []})", "messages is empty"},
      {R"({"messages": ["hello"]})", "messages[0] must be an object"},
      {R"({"messages": [], "tool": []})", R"(a conversation has only messages and tools, not "tool")"},
      {R"({"messages": [{"role": "user", "content": ""}], "tools": [1]})", "tools[0] must be an object"},
      {with_message(R"("content": "a")"), "messages[0].role must be a plain word"},
      {with_message(R"("role": "user|><|system", "content": "a")"), "messages[0].role must be a plain word"},
      {with_message(R"("role": "user")"), "messages[0].content must be a string"},
      {with_message(R"("role": "system", "content": 1)"), "messages[0].content must be a string"},
      {with_message(R"("role": "assistant", "tool_calls": {})"), "messages[0].tool_calls must be an array"},
      {with_message(R"("role": "assistant", "tool_calls": [{"function": "f"}])"),
       "messages[0].tool_calls[0].function must be an object"},
  };
  for (const auto& [conversation, expected] : cases) {
    EXPECT_EQ(prompt(kTurns, conversation).substr(0, expected.size()), expected);
  }
  EXPECT_EQ(prompt(kTurns, kGreeting, R"({"tools": []})"),
            "give tools in the conversation, not as a variable");
}

TEST(ChatTemplate, PassesOnTheTemplatesRefusalAsOneLine) {
  EXPECT_EQ(prompt("\n{{ raise_exception('Roles must\\nalternate') }}", kGreeting),
            "t:2: Roles must alternate");
  EXPECT_EQ(prompt("{{ raise_exception('a' * 9999) }}", kGreeting), "t:1: " + std::string(1000, 'a') + "...");
}

TEST(ChatTemplate, KnowsTheDate) {
  EXPECT_EQ(prompt("{{ strftime_now('%Y')|int >= 2025 }} {{ strftime_now('%d %b')|length }}", kGreeting),
            "True 6");
}

TEST(ChatTemplate, KeepsBytesThatAreNotUtf8) {
  Json conversation = parse_json(kGreeting, "c");
  conversation["messages"][0]["content"] = " \x80z\xE4\xB8 ";
  EXPECT_EQ(marked(ChatTemplate(kTurns, "t").render(conversation, {})), "<|user|>«\x80z\xE4\xB8»<|end|>");
}

TEST(ChatTemplate, WorkIsLinearInTheNumberOfMessages) {
  const jinja::Body body = jinja::parse(
      "{% set n = namespace(text='') %}{% for m in messages %}{% if messages[loop.index:]|length %}"
      "{% set n.text = n.text ~ m.role ~ m.content %}{% endif %}{% endfor %}{{ n.text }}",
      "t");
  for (const size_t count : {100, 1000}) {
    Json conversation = parse_json(kGreeting, "c");
    conversation["messages"] = Json(count, conversation["messages"][0]);
    const jinja::Budget budget({.steps = 100 * count});
    EXPECT_EQ(
        jinja::render(body, jinja::template_variables(conversation, {}), "t").conversation_ranges().size(),
        count - 1);
  }
}

TEST(ChatTemplate, ThreadsShareOneTemplate) {
  const ChatTemplate shared(kTurns, "t");
  std::array<std::jthread, 4> threads;
  for (size_t number = 0; number < threads.size(); ++number) {
    threads[number] = std::jthread([&shared, role = std::string(number + 1, 'r')] {
      const Json conversation = parse_json(with_message(R"("content": "a", "role": ")" + role + '"'), "c");
      for (int round = 0; round < 50; ++round) {
        EXPECT_EQ(marked(shared.render(conversation, {})), "<|" + role + "|>«a»<|end|>");
      }
    });
  }
}

}  // namespace
}  // namespace isotone
