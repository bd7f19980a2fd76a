// Reads the parts of a chat that several routes have in common.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/generation.h"

namespace isotone::server {

// A string, or a list of text parts, which are joined by line breaks. Empty if it is absent.
std::string read_content(const Field& content);
void append_part(std::string& text, std::string_view part);
// `developer` is `system`.
std::string read_role(const Field& role);

// {name, description}, with the schema of its arguments under the key `schema`.
Tool read_tool(const Field& function, std::string_view schema);
// A call's arguments as JSON text, from a string or an object.
std::string read_arguments(const Field& arguments);
// OpenAI's tool_choice and parallel_tool_calls, once the tools are read.
void read_tool_choice(const Field& body, GenerateOptions& options);

// The messages, tools and template variables of a chat completion.
void read_chat(const Field& body, const Model& model, Generation& generation);

// Agents send several system messages, and several turns in a row from the user. If the model's template
// refuses that, they are joined, and a system message that comes late becomes the user's.
void fit_to_template(const Model& model, Generation& generation);

}  // namespace isotone::server
