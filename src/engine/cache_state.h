// Between the scheduler's window blocks and state slots and the executor's.
#pragma once

#include "program/executor.h"
#include "schedule/scheduler.h"

namespace isotone {

// `schedule` has its chunk and its pages, which hold `sequences` whole contexts. Each of those can
// run and keep a snapshot without waiting.
StateShape choose_state_shape(const Program& program, const SchedulerOptions& schedule, int sequences);

// Makes the copies that must precede the plan's step.
void make_copies(Executor& executor, const Plan& plan);

}  // namespace isotone
