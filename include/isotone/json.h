// Results as one line of JSON, in the form that the command line, the server and the C API give.
#pragma once

#include <string>

#include "isotone/generation.h"
#include "isotone/training_run.h"

#pragma GCC visibility push(default)
namespace isotone {

std::string to_json(const ExpertCacheStats& stats);
// Without the experts, which count other requests' tokens too.
std::string to_json(const Stats& stats);
std::string to_json(const ScoredToken& token);
// Without the profile.
std::string to_json(const Reply& reply);
std::string to_json(const TrainingReport& report);

}  // namespace isotone
#pragma GCC visibility pop
