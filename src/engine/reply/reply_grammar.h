// Holds a chat's reply to its tools, its tool choice and its schema.
#pragma once

#include <memory>

#include "engine/warn.h"
#include "grammar/compiler.h"
#include "isotone/generation.h"
#include "text/reply/syntax.h"

namespace isotone {

// Null if the reply is free. Adds to `syntax` the tools that may be called.
std::shared_ptr<const grammar::Grammar> reply_grammar(const GenerateOptions& options, ReplySyntax& syntax,
                                                      const grammar::Compiler& compiler,
                                                      const Tokenizer& tokenizer, const Warn& warn);

}  // namespace isotone
