// The accountant's part in loading a model on this machine.
#pragma once

#include <memory>
#include <string>

#include "engine/memory/account.h"
#include "engine/memory/accountant.h"
#include "engine/warn.h"

namespace isotone {

// A model's division of memory, from the moment before its executor is made.
struct Opening {
  Division division;
  GpuOptions gpu_options;
  std::shared_ptr<const SplitProgram> split;  // as the Demand has it
  int64_t resident_bytes = 0;                 // of the process, at that moment

  // Call it once the executor is made.
  std::shared_ptr<MemoryAccount> open_account(const Settings& settings) const;
};

// Measures the machine, divides it and gives the warnings. Throws if the model cannot run in its budget.
Opening divide_memory(const Program& program, const Capacity& capacity, const Settings& settings,
                      const std::string& device, const Warn& warn);

// The demand of a model on a machine with this room. It refers to the first three arguments.
Demand demand_of(const Program& program, const Capacity& capacity, const Settings& settings, const Room& room,
                 const Warn& warn);

}  // namespace isotone
