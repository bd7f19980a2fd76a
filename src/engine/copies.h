// The copies that keep an executor's pools in step with the scheduler's.
#pragma once

#include "program/executor.h"
#include "schedule/scheduler.h"

namespace isotone {

// They must precede the plan's step.
inline void make_copies(Executor& executor, const Plan& plan) {
  for (const BlockCopy& copy : plan.copies) executor.copy_block(copy.from, copy.to);
  for (const BlockCopy& copy : plan.state_copies.window_blocks)
    executor.copy_window_block(copy.from, copy.to);
  for (const BlockCopy& copy : plan.state_copies.slots) executor.copy_state(copy.from, copy.to);
}

}  // namespace isotone
