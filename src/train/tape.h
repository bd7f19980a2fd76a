// The gradient pass. It turns a program into its operations, the loss, and then the same operations in
// reverse, down to the lowest that is trained, and gives each value and gradient a place.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "program/program.h"
#include "train/correction.h"

namespace isotone::training {

using BufferId = int32_t;  // index into Tape::buffers

struct Instruction {
  enum class Kind {
    forward,
    loss,  // the head and all after it, in both directions, a few rows at a time
    backward,
  };
  // As inputs_of() lists them, except that attention has its queries, keys and values. Whatever the
  // instruction does not need is kNone.
  struct Input {
    BufferId value = kNone;
    BufferId gradient = kNone;
    bool is_first = false;  // to write that gradient
  };

  Kind kind = Kind::forward;
  int operation = 0;
  std::array<Input, 3> inputs;
  BufferId output = kNone;
  BufferId output_gradient = kNone;
  BufferId hidden = kNone;  // down x, of a product with a correction
};

struct Tape {
  struct Buffer {
    int width = 0;
    Rows rows = Rows::tokens;
    int64_t offset = 0;  // floats, for each row of the pass
  };

  std::vector<Instruction> instructions;
  std::vector<Buffer> buffers;
  int64_t floats = 0;  // for each row of the pass
};

// The index of the head's product. Throws, naming the operation, for a program that has no gradient.
int check_trainable(const Program& program);

// With `recompute`, each layer runs again just before its backward pass, so that only its input is kept.
// The bits are the same.
Tape make_tape(const Program& program, const Corrections& corrections, bool recompute);

}  // namespace isotone::training
