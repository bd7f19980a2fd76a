// A path and a body for each route that reads one, with many of its fields.
#pragma once

#include <string_view>
#include <utility>

namespace isotone::server {

// clang-format off
inline constexpr std::pair<std::string_view, std::string_view> kRequests[] = {
    {"/v1/chat/completions", R"({"messages": [{"role": "system", "content": [{"type": "text", "text": "a"}]},
        {"role": "user", "content": "b"}, {"role": "assistant", "content": null, "reasoning_content": "c",
         "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "d"}],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
        "tool_choice": "required", "n": 2, "stream": true, "stream_options": {"include_usage": true},
        "chat_template_kwargs": {"enable_thinking": true}, "reasoning_effort": "low"})"},
    {"/v1/chat/completions", R"({"messages": [{"role": "user", "content": "a"}], "logprobs": true,
        "top_logprobs": 2, "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "array",
        "items": {"type": "string", "pattern": "^a+$", "maxLength": 3}, "minItems": 1}}}})"},
    {"/v1/completions", R"({"prompt": [[5, 6], "a"], "echo": true, "logprobs": 1, "seed": 1, "stop": ["x"],
        "temperature": 1, "top_p": 1, "top_k": 5, "min_p": 0.1, "repetition_penalty": 1.1, "presence_penalty": 1,
        "frequency_penalty": 1, "logit_bias": {"5": 1}, "stop_token_ids": [7], "stream": false})"},
    {"/v1/responses", R"({"instructions": "a", "input": [{"role": "user", "content": "b"},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "c"}]},
        {"type": "function_call", "call_id": "1", "namespace": "g", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "d"}], "reasoning": {"effort": "low"},
        "tools": [{"type": "namespace", "name": "g", "tools": [{"type": "function", "name": "f"}]}],
        "text": {"format": {"type": "json_object"}}, "include": ["message.output_text.logprobs"], "stream": true})"},
    {"/v1/messages", R"({"system": [{"type": "text", "text": "a"}], "messages": [{"role": "user", "content": "b"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "is_error": true}]}],
        "tools": [{"name": "f", "input_schema": {"type": "object"}}], "tool_choice": {"type": "any"},
        "thinking": {"type": "enabled", "budget_tokens": 1024}, "stop_sequences": ["x"]})"},
    {"/v1/embeddings", R"({"input": [[2, 5], [3]], "dimensions": 3, "encoding_format": "base64", "truncate": true})"},
    {"/v1/rerank", R"({"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1})"},
    {"/tokenize", R"({"prompt": "a", "add_special_tokens": true})"},
    {"/detokenize", R"({"tokens": [5, 200]})"},
};
// clang-format on

}  // namespace isotone::server
