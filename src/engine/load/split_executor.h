// Two executors as one: the first layers run on one backend, and the rest on another.
#pragma once

#include <memory>

#include "program/stoppable.h"

namespace isotone {

// They run the two parts of a SplitProgram, with pools of the same sizes. `first` is the front's part, whose
// output is the back's input. At most one has an expert cache, and then the other has no experts.
std::unique_ptr<StoppableExecutor> join_executors(std::unique_ptr<Executor> front,
                                                  std::unique_ptr<Executor> back, const Program& first);

}  // namespace isotone
