// Makes look-up through the chain of scopes agree with Jinja, which resolves names as it compiles.
#pragma once

#include "text/jinja/syntax.h"

namespace isotone::jinja {

// When a scope's first mention of a name is an unconditional assignment, and no scope around it
// mentions the name, Jinja hides the caller's variable of that name from the scope's very start.
// This adds a statement to do so.
void hide_assigned_variables(Body& body);

}  // namespace isotone::jinja
