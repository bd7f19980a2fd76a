#include "backend/cpu/stage.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace isotone::cpu {

Machine::Machine(Program source, const ExecutorOptions& settings, const KernelSet& set)
    : program(std::move(source)),
      options(settings),
      kernels(set),
      pool(settings.threads),
      weights(program, pool),
      cache(program.cache_layers, settings) {
  for (const Value& value : program.values) buffers.push_back({.width = value.width});
  for (const Rotary& rotary : program.rotaries) {
    rotations.emplace_back(4 * rotary.frequencies.size() * options.max_rows);
    want_scratch(2 * std::ssize(rotary.frequencies));
  }
  places.reserve(options.max_rows);
}

void Machine::want_scratch(int64_t floats) {
  scratch_floats = std::max(scratch_floats, round_up<int64_t>(floats, 16));
}

const Buffer* Machine::want_floats(ValueId value) {
  if (value == kNone) return nullptr;
  buffers[value].keeps_floats = true;
  return &buffers[value];
}

}  // namespace isotone::cpu
