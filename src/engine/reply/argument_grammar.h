// The grammar of one tool's arguments, in a style's notation.
#pragma once

#include <optional>

#include "engine/reply/markup.h"
#include "grammar/schema.h"
#include "text/reply/syntax.h"

namespace isotone {

// All that lies between a call's head and its tail. Unset if the schema allows no object. Throws a usage
// error if the notation cannot keep to the schema.
std::optional<grammar::Expression> argument_grammar(const grammar::Schema& schema, const CallStyle& style,
                                                    const Markup& markup, grammar::SharedBudget& budget);

// What the parser must know of arguments that are written as tags.
void add_parameter_types(const grammar::Schema& schema, ToolShape& tool, grammar::SharedBudget& budget);

}  // namespace isotone
