// Small chat templates, one for each style of calls and of reasoning.
#pragma once

#include <string>

namespace isotone {

// ChatML that lists its tools by name. `calls` writes message.tool_calls, and `opening` follows the prompt.
inline std::string chat_template(const std::string& calls, const std::string& opening = "") {
  return "{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}"
         "{% for message in messages %}<|im_start|>{{ message.role }} {{ message.content }}"
         "{% if message.tool_calls %}" +
         calls + "{% endif %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant " +
         opening + "{% endif %}";
}

inline std::string for_each_call(const std::string& body) {
  return "{% for call in message.tool_calls %}{% set name = call.function.name %}"
         "{% set arguments = call.function.arguments %}" +
         body + "{% endfor %}";
}

inline std::string for_each_argument(const std::string& body) {
  return "{% for key, value in arguments.items() %}" + body + "{% endfor %}";
}

inline const std::string kHermesCalls =
    for_each_call(R"(<tool_call>{"name": "{{ name }}", "arguments": {{ arguments | tojson }}}</tool_call>)");
inline const std::string kXmlCalls = for_each_call(
    "<tool_call><function={{ name }}>" + for_each_argument("<parameter={{ key }}>{{ value }}</parameter>") +
    "</function></tool_call>");
inline const std::string kLlamaCalls =
    for_each_call(R"({"name": "{{ name }}", "parameters": {{ arguments | tojson }}})");
inline const std::string kMistralCalls =
    for_each_call("[TOOL_CALLS]{{ name }}[CALL_ID]{{ call.id }}[ARGS]{{ arguments | tojson }}");
inline const std::string kGemmaCalls =
    for_each_call("<|tool_call>call:{{ name }}{{ '{' }}" +
                  for_each_argument(R"({{ key }}:<|"|>{{ value }}<|"|>)") + "}<tool_call|>");
// These two describe tools, but leave earlier calls out.
inline const std::string kGraniteCalls = "{# <|tool_call|> #}";
inline const std::string kLfmCalls = "{# List of tools: #}";

inline const std::string kThinksIfAsked =
    "{% if enable_thinking is false %}<think></think>{% else %}<think>{% endif %}";

inline const std::string kHarmony =
    "{% for tool in tools or [] %}{{ tool.function.name }} {% endfor %}"
    "{% for message in messages %}<|start|>{{ message.role }}{% if message.tool_calls %}" +
    for_each_call(
        " to=functions.{{ name }}<|channel|>commentary json<|message|>{{ arguments | tojson }}<|call|>") +
    "{% else %}{% if message.role == 'assistant' %}<|channel|>final{% endif %}"
    "<|message|>{{ message.content }}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant{% endif %}";

}  // namespace isotone
