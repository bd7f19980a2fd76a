#include "engine/memory/opening.h"

#include <algorithm>

#include "base/fail.h"
#include "engine/load/device.h"
#include "engine/load/gpu_layers.h"
#include "engine/load/kv_choice.h"
#include "engine/load/loading.h"
#include "system/resources.h"

namespace isotone {

Demand demand_of(const Program& program, const Capacity& capacity, const Settings& settings, const Room& room,
                 const Warn& warn) {
  const bool on_gpu = room.multiprocessors > 0 && settings.gpu_layers != 0;
  return {.program = program,
          .capacity = capacity,
          .settings = settings,
          .on_gpu = on_gpu,
          .threads = choose_threads(settings),
          .store = capacity.pooled ? KvStore() : choose_kv_store(program, capacity.context, settings, warn),
          .multiprocessors = room.multiprocessors,
          .split = on_gpu && !capacity.counted ? split_for_gpu(program, settings) : nullptr};
}

Opening divide_memory(const Program& program, const Capacity& capacity, const Settings& settings,
                      const std::string& device, const Warn& warn) {
  const bool reference = device == "reference";
  if (reference && settings.memory)
    fail_usage("the reference backend keeps to no budget; leave --memory out");
  const Room room =
      capacity.room ? *capacity.room : measure_room(settings, is_gpu(device), capacity.earlier_peak);
  const Demand demand = demand_of(program, capacity, settings, room, warn);
  Opening opening{.division = reference || capacity.counted ? divide_freely(demand)
                                                            : Accountant(demand, room).divide()};
  for (const std::string& warning : opening.division.warnings) warn(warning);
  opening.gpu_options = gpu_options_for(demand, opening.division.schedule);
  opening.split = demand.split;
  opening.resident_bytes = resident_bytes();
  return opening;
}

std::shared_ptr<MemoryAccount> Opening::open_account(const Settings& settings) const {
  if (division.uses.empty()) return std::make_shared<MemoryAccount>(MemoryAccount::Terms());
  const int64_t reserve = settings.memory_reserve ? settings.memory_reserve->bytes : 0;
  const int64_t promised = division.host_bytes() - division.uses[0].bytes - reserve;
  const int64_t touched = std::max<int64_t>(0, isotone::resident_bytes() - resident_bytes);
  const int64_t budget = settings.memory ? settings.memory->bytes : 0;
  return std::make_shared<MemoryAccount>(
      MemoryAccount::Terms{.budget = budget,
                           .spare = budget - division.host_bytes() + reserve,
                           .untouched = std::max<int64_t>(0, promised - touched)});
}

}  // namespace isotone
