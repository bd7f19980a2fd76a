// A chat template is parsed, probed and rendered, and the prompt is parsed as if it were a reply. The budget
// is small, so that any work or memory that escapes it stands out.
#include <nlohmann/json.hpp>

#include "chat/templates.h"
#include "fuzz/targets/targets.h"
#include "model/chat_formats.h"
#include "text/chat/format.h"
#include "text/jinja/budget.h"
#include "text/reply/parser.h"

namespace isotone::fuzz {
namespace {

constexpr std::string_view kConversation = R"({"messages": [{"role": "system", "content": " Be brief.\n"},
    {"role": "user", "content": "Où? 😀"}, {"role": "assistant", "content": "",
    "tool_calls": [{"id": "123456789", "function": {"name": "f", "arguments": {"a": [1, 2.5, null]}}}]},
    {"role": "tool", "content": "b"}], "tools": [{"type": "function", "function": {"name": "f"}}]})";

// clang-format off
constexpr std::string_view kTemplates[] = {
    R"({% macro m(a, b=1.5e1) %}{{ '%5s é\n' % a ~ '{:>4}'.format(b) }}{{ caller() if caller }}{% endmacro %}{# c #}
{% call m(1) %}x{% endcall %}{% raw %}{{{% endraw %}{% filter upper %}a{% endfilter %}{% set s %}b{% endset %})",
    R"({%- for k, v in {'a': [1, 2][::-1]}|items if v is not none -%}{{ k[1:] + v|tojson(indent=2) }}
{% else %}none{% endfor %}{% for a in [[1, [2]], 3] recursive %}{{ loop(a) if a is iterable else loop.depth }}{% endfor %})",
    R"({% set n = namespace(x=[]) %}{% for m in messages %}{% set n.x = n.x + [m.role] %}{% if loop.last %}{% break %}
{% elif loop.index0 % 2 %}{% continue %}{% endif %}{{ loop.cycle(1, 2) }}{{ loop.previtem }}{% endfor %}{{ n.x|join(', ') }})",
    R"({{ messages|selectattr('role', 'equalto', 'user')|map(attribute='content')|map('trim')|list|sort|unique|first }}
{{ messages[0]|dictsort }}{{ range(1, 9, 2)|reject('odd')|list|length }}{{ [3, 1]|max }}{{ 'ab'|reverse }})",
    R"({% set t = messages[1].content %}{{ t.split(' ', 1)[-1].strip().replace('a', 'b', 2).title().startswith(('a', 'b')) }}
{{ t|indent(2, true)|replace('?', '!')|capitalize }}{{ t[3:0:-2] * 2 }}{{ t.find('?') }}{{ '-'.join(t.splitlines()) }})",
    R"({{ 2 ** 70 // 3 % 5 }}{{ -7 / 2 }}{{ '12'|int + '1.5'|float }}{{ (2.567)|round(1) }}{{ '%05d %.2f %x' % (1, 2, 3) }}
{{ '{0:,.3f} {a!r}'.format(1e9, a=none) }}{{ 1 < 2 <= 3 and 'a' in 'ab' or not x is defined }}{{ x|default('d', true) }})",
    R"({{ strftime_now('%d %b %Y') }}{% generation %}{{ dict(a=1).get('a') }}{% endgeneration %}{% set a, b = 1, (2,) %}
{% if b is mapping %}{{ raise_exception('no') }}{% endif %}{{ tools|tojson(separators=(',', ':'), sort_keys=true) }})"};
// clang-format on

void parse_as_reply(const TemplateTraits& traits, std::string_view text) {
  const ReplySyntax syntax{.reasoning = traits.reasoning, .calls = traits.calls, .tools = {{"f"}}};
  ReplyParser parser(syntax);
  parser.push(text.substr(0, text.size() / 2));
  parser.push(text.substr(text.size() / 2));
  parser.finish(/*cut_off=*/text.size() % 2 == 0);
}

}  // namespace

void run_jinja(std::string_view input) {
  static const ReplyStyles kStyles = read_reply_styles();
  static const Json kRequest = parse_json(kConversation, "the conversation");
  const jinja::Budget brief({.steps = 100'000, .bytes = 4 << 20});
  const RenderedChat chat =
      ChatTemplate(input, "template").render(kRequest, {{"add_generation_prompt", true}});
  size_t end = 0;
  for (const TextRange range : chat.literal) {
    require(end <= range.begin && range.begin <= range.end && range.end <= chat.text.size(),
            "the conversation's parts of a prompt are in order");
    end = range.end;
  }
  // Probing renders it a dozen times, so it is left to templates that could be a model's.
  if (input.find("add_generation_prompt") == std::string_view::npos) return;
  const ChatFormat format(input, "template", {{"bos_token", "<s>"}, {"eos_token", "</s>"}}, kStyles);
  parse_as_reply(format.traits(), chat.text);
  format.prompt(std::vector<Message>{{"user", "a"}}, {.tools = {{"f"}}, .reasoning = false});
  format.prompt(std::vector<Message>{{"user", "a"}, {"assistant", "b "}}, {.continue_last = true});
}

Seeds jinja_seeds() {
  Seeds seeds(std::begin(kTemplates), std::end(kTemplates));
  for (const std::string& calls :
       {kHermesCalls, kXmlCalls, kLlamaCalls, kMistralCalls, kGemmaCalls, kLfmCalls})
    seeds.push_back(chat_template(calls, kThinksIfAsked));
  seeds.push_back(kHarmony);
  return seeds;
}

}  // namespace isotone::fuzz
