// From the settings to a store of keys and values, and the limits that keep a tiered store smaller
// than the plain one.
#pragma once

#include "config/settings.h"
#include "engine/warn.h"
#include "program/kv_store.h"
#include "program/program.h"
#include "schedule/scheduler.h"

namespace isotone {

// Throws if the settings ask for two stores.
KvStore read_kv_store(const Settings& settings);

// The same, but f16, with a warning, where a tiered store would save nothing. That depends only on the
// model, the hot window and the context.
KvStore choose_kv_store(const Program& program, int context, const Settings& settings, const Warn& warn);

// A step's rows are all hot, so a tiered store may need a smaller chunk.
int limit_chunk(const Program& program, const KvStore& store, int context, int chunk);

// Holds a tiered store's window pool, and what finished sequences keep of it, to what their codes save.
// The schedule has its pages and its state.
void limit_ring(const Program& program, const KvStore& store, int context, SchedulerOptions& schedule);

}  // namespace isotone
