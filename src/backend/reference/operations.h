// What each operation means, on plain rows. arithmetic.h has the formulas that need more than a line.
#pragma once

#include <map>
#include <vector>

#include "backend/reference/kv_cache.h"
#include "backend/reference/recurrent_states.h"
#include "base/thread_pool.h"

namespace isotone::reference {

// All that a program reads and writes.
struct Workspace {
  Program program;
  KvCache cache;
  RecurrentStates states;
  ThreadPool pool;
  std::map<ValueId, std::vector<int64_t>> expert_counts;  // by the operation's output
  std::vector<std::vector<Row>> values;                   // of the present step, by ValueId
};

void run_operation(const Action& action, const Step& step, Workspace& workspace);

}  // namespace isotone::reference
