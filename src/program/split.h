// Cuts a program between two of its layers, so that two backends can run it in turn.
#pragma once

#include "program/program.h"

namespace isotone {

// Both keep the whole program's weight ids, so one adapter serves both. Cache and state layers are divided.
struct SplitProgram {
  Program front;  // its result is the state between the two
  Program back;   // takes that state, for every row of a step, as Step::inputs
};

// One more than the last layer that has an operation.
int count_layers(const Program& program);

// Whether a cut before this layer has layers on both sides, and no more than one value crosses it, apart from
// those made before the first layer. None does among layers that share keys and values.
bool can_split(const Program& program, int first_back_layer);

// The program has not been fused, and can be split there.
SplitProgram split_layers(const Program& program, int first_back_layer);

}  // namespace isotone
