// A user's edits to a program, by operation id.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "program/program.h"

namespace isotone {

struct ExecutionPatch {
  struct Set {
    std::string id;
    std::optional<bool> f32_activations;
    std::optional<DType> weight_type;
    std::string kernel_set;
  };
  struct Remove {
    std::string id;
    std::string keep;  // the input that its readers get; empty for the first
  };
  struct CopyOf {
    std::string id;
  };
  struct SumWith {
    std::string id;
  };
  // Before the anchor, it changes the anchor's first input for the anchor alone. After the anchor, it
  // changes the anchor's output for every reader.
  struct Insert {
    std::string id;
    std::variant<Scale, Cast, Activate, SumWith, CopyOf> step;  // without its input and output
    std::string anchor;
    bool before = false;
  };

  std::vector<Set> set;
  std::vector<Remove> remove;
  std::vector<Insert> add;
};

// Sets, removes and adds, in that order, and then drops the operations that nothing reads any more.
// Throws a usage error that names the first entry at fault. `program` has not been fused.
Program apply_patch(Program program, const ExecutionPatch& patch);

}  // namespace isotone
