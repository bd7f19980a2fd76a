#include "engine/memory/room.h"

#include <algorithm>

#include "backend/cuda/cuda.h"
#include "engine/memory/account.h"
#include "system/resources.h"

namespace isotone {

int64_t usable_part(int64_t free_bytes) {
  constexpr int64_t kLeastMargin = 16 << 20;
  return std::max<int64_t>(0, free_bytes - free_bytes / 24 - kLeastMargin);
}

Room measure_room(const Settings& settings, bool on_gpu, int64_t earlier_peak) {
  Room room;
  // The driver takes some of the host's memory when it is first asked.
  if (on_gpu) {
    const GpuMemory gpu = query_gpu_memory();
    room.gpu = gpu.available;
    room.multiprocessors = gpu.multiprocessors;
  }
  if (settings.memory) keep_heap_small();
  room.base = resident_bytes();
  room.host = room.base + usable_part(available_memory_bytes());
  if (!settings.memory) return room;
  // Most of what other models may take they never do, so only a promise has to allow for it.
  room.base += MemoryAccount::all_untouched();
  if (const int64_t peak = peak_resident_bytes(); peak > earlier_peak) room.loading_peak = peak;
  return room;
}

bool is_tight(const Settings& settings, const Program& program) {
  constexpr int64_t kAmple = int64_t{2} << 30;
  int64_t spare = available_memory_bytes();
  for (const Weight& weight : program.weights) spare -= weight.matrix.bytes();
  return settings.memory || spare < kAmple;
}

}  // namespace isotone
