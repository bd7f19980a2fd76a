// Streams a reply: the answer to standard output, and the reasoning before it to standard error.
#pragma once

#include <optional>

#include "cli/arguments.h"
#include "isotone/generation.h"

namespace isotone::cli {

// The value of --reasoning.
std::optional<bool> reasoning_flag(const Arguments& arguments);

class ReplyPrinter {
 public:
  void operator()(const Delta& delta);
  // Ends the reasoning, if the reply ended inside it.
  void finish();

 private:
  bool in_reasoning_ = false;
};

}  // namespace isotone::cli
