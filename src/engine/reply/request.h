// From settings and a caller's options to what the engine is asked.
#pragma once

#include "config/config.h"
#include "engine/job.h"
#include "model/load.h"

namespace isotone {

// The model's settings under the request's, which are checked like any others. The seed is always set.
Settings request_settings(Config config, const GenerateOptions& options);

TokenRequest make_request(const Settings& settings, const LoadedText& text, bool chat);

// Throws if a setting names a token that the model lacks.
void check_token_ids(const Settings& settings, int vocabulary);

// For a raw prompt: a JSON value under the schema, perhaps after whitespace. Null if the schema is empty.
std::shared_ptr<const grammar::Grammar> completion_grammar(const std::string& schema,
                                                           const std::optional<grammar::Compiler>& compiler);

}  // namespace isotone
