#include "engine/memory/tenant.h"

#include "base/arithmetic.h"
#include "engine/load/device.h"
#include "engine/load/kv_choice.h"
#include "engine/load/loading.h"
#include "engine/memory/layout.h"

namespace isotone {

Tenant draft_tenant(const Program& program, const Settings& settings, int multiprocessors) {
  const Capacity capacity{.context = kBlockPositions};
  // A tiered store is never larger than f16.
  const KvStore store = read_kv_store(settings);
  const Demand demand{.program = program,
                      .capacity = capacity,
                      .settings = settings,
                      .on_gpu = is_gpu(settings.device),
                      .threads = choose_threads(settings),
                      .store = store.kind == KvStore::Kind::tiered ? KvStore() : store,
                      .multiprocessors = multiprocessors};
  const Layout layout(demand, capacity.context, wanted_chunk(demand));
  const Footprint& footprint = layout.footprint();
  const int64_t shared = demand.on_gpu ? cuda_shared_bytes(multiprocessors) : 0;
  // With so short a context there is no window pool, so every layer counts for every position.
  return {.name = "the draft model",
          .bytes = layout.device_bytes() - shared + footprint.matrices + footprint.head +
                   footprint.embedding + footprint.experts,
          .position_bytes = divide_up<int64_t>(layout.parts().block, kBlockPositions),
          .on_device = true};
}

}  // namespace isotone
