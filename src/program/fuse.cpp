#include "program/fuse.h"

#include <utility>

namespace isotone {
namespace {

// The Matmul that is `back` places from the end of `done`, if it writes `value` for one reader.
const Matmul* sole_producer(const std::vector<Operation>& done, size_t back, ValueId value,
                            const std::vector<int>& readers) {
  if (done.size() < back || value == kNone || readers[value] != 1) return nullptr;
  const auto* matmul = std::get_if<Matmul>(&done[done.size() - back].action);
  return matmul != nullptr && matmul->output == value && matmul->residual == kNone ? matmul : nullptr;
}

bool fuse_residual(std::vector<Operation>& done, const Operation& operation,
                   const std::vector<int>& readers) {
  const auto* add = std::get_if<Add>(&operation.action);
  if (add == nullptr) return false;
  for (const auto& [product, other] : {std::pair(add->left, add->right), std::pair(add->right, add->left)}) {
    if (sole_producer(done, 1, product, readers) == nullptr) continue;
    auto& matmul = std::get<Matmul>(done.back().action);
    matmul.residual = other;
    matmul.output = add->output;
    done.back().id += "+" + operation.id;
    return true;
  }
  return false;
}

bool fuse_gate(std::vector<Operation>& done, const Operation& operation, const std::vector<int>& readers,
               const Program& program) {
  const std::vector<Weight>& weights = program.weights;
  const auto* activate = std::get_if<Activate>(&operation.action);
  if (activate == nullptr) return false;
  const Matmul* gate = sole_producer(done, 2, activate->input, readers);
  const Matmul* up = sole_producer(done, 1, activate->factor, readers);
  if (gate == nullptr || up == nullptr || gate->input != up->input || gate->bias != kNone ||
      up->bias != kNone || weights[gate->weight].matrix.type() != weights[up->weight].matrix.type() ||
      program.values[gate->output].width != program.values[up->output].width ||
      done.back().f32_activations != done[done.size() - 2].f32_activations ||
      done.back().kernel_set != done[done.size() - 2].kernel_set) {
    return false;
  }
  Operation fused{.id = done[done.size() - 2].id + "+" + done.back().id + "+" + operation.id,
                  .action = GatedMatmul{.activation = activate->activation,
                                        .input = gate->input,
                                        .gate = gate->weight,
                                        .up = up->weight,
                                        .output = activate->output},
                  .f32_activations = done.back().f32_activations,
                  .kernel_set = done.back().kernel_set};
  done.pop_back();
  done.back() = std::move(fused);
  return true;
}

}  // namespace

Program fuse(Program program) {
  const std::vector<int> readers = count_readers(program);
  std::vector<Operation> done;
  for (Operation& operation : program.operations) {
    if (!fuse_residual(done, operation, readers) && !fuse_gate(done, operation, readers, program)) {
      done.push_back(std::move(operation));
    }
  }
  program.operations = std::move(done);
  return program;
}

std::vector<int> count_readers(const Program& program) {
  std::vector<int> readers(program.values.size());
  for (const Operation& operation : program.operations) {
    for (const ValueId input : inputs_of(operation.action)) ++readers[input];
  }
  ++readers.at(program.result);
  return readers;
}

}  // namespace isotone
