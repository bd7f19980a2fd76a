#include "backend/cpu/stage.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/executor.h"

namespace isotone::cpu {

Machine::Machine(Program source, const ExecutorOptions& settings, const KernelSet& set, bool dry)
    : program(std::move(source)),
      options(settings),
      kernels(set),
      pool(settings.threads),
      weights(program, pool, options, dry),
      cache(program, settings) {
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

int64_t Machine::want_state(int64_t floats) {
  return std::exchange(state_floats,
                       checked_add(state_floats, round_up<int64_t>(floats, 16), "recurrent state"));
}

ProductKernel Machine::product_kernel(const Operation& operation, WeightId weight) const {
  const KernelSet& set = operation.kernel_set.empty() ? kernels : find_kernel_set(operation.kernel_set);
  const auto find = std::holds_alternative<Experts>(operation.action) ? set.product : set.row_product;
  return find(program.weights[weight].matrix.type(),
              operation.f32_activations.value_or(options.f32_activations));
}

std::string Machine::describe(const Operation& operation, WeightId weight) const {
  std::string name(info(program.weights[weight].matrix.type()).name);
  if (operation.f32_activations)
    name += *operation.f32_activations ? " with f32 activations" : " with narrow activations";
  return operation.kernel_set.empty() ? name : name + " on " + operation.kernel_set;
}

void commit_rows(Machine& machine, const Buffer& buffer) {
  if (buffer.operands.empty()) return;
  for_each_row(machine, buffer.rows,
               [&](int row, int /*worker*/) { buffer.commit(row, 0, buffer.width, buffer.row(row)); });
}

const Buffer* Machine::want_floats(ValueId value) {
  if (value == kNone) return nullptr;
  buffers[value].keeps_floats = true;
  return &buffers[value];
}

}  // namespace isotone::cpu
