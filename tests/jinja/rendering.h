// Renders a template that needs no conversation.
#pragma once

#include <string>
#include <string_view>

#include "isotone/error.h"
#include "text/jinja/render.h"

namespace isotone::jinja {

// The output, or "error " and the message. The template is called "t", and has the variable `given`.
inline std::string outcome(std::string_view text, const Limits& limits = {}) {
  try {
    const Body body = parse(text, "t");
    const Budget budget(limits);
    Dict variables;
    variables.set(Text("given"), Text("G"));
    return std::string(render(body, variables, "t").bytes());
  } catch (const Error& error) {
    return std::string("error ") + error.what();
  }
}

}  // namespace isotone::jinja
