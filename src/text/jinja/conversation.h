// A conversation in JSON, checked and turned into the variables that Transformers gives a template.
#pragma once

#include "base/json.h"
#include "text/jinja/value.h"

namespace isotone::jinja {

// The arguments are those of ChatTemplate::render. Errors name the field.
Dict template_variables(const Json& conversation, const Json& variables);
void add_given_variables(const Json& given, Dict& variables);

}  // namespace isotone::jinja
