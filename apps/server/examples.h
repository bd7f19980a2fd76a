// Reads the body of a request that posts examples.
#pragma once

#include <optional>
#include <vector>

#include "isotone/learner.h"
#include "server/call.h"

namespace isotone::server {

struct PostedExamples {
  std::vector<Example> examples;
  std::optional<bool> style_only;
};

// From {examples, style_only}, a list, one example, or JSON Lines. An error names the example at fault.
PostedExamples read_examples(Call& call, const Learner& learner);

}  // namespace isotone::server
