#include "train/tape.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "isotone/layer_scheduler.h"
#include "program/arena.h"
#include "train/grid.h"

namespace isotone::training {
namespace {

using Kind = Instruction::Kind;

template <class... Operations>
bool is_one_of(const Action& action) {
  return (std::holds_alternative<Operations>(action) || ...);
}

bool has_gradient(const Action& action) {
  if (const auto* attention = std::get_if<Attention>(&action)) return attention->causal;
  if (const auto* product = std::get_if<Matmul>(&action)) return product->residual == kNone;
  return is_one_of<Embed, Norm, Activate, Add, Rope, StoreKv, SelectOutputs, Scale, Cast, Slice>(action);
}

class Recorder {
 public:
  Recorder(const Program& program, const Corrections& corrections)
      : program_(program),
        corrections_(corrections),
        values_(program.values.size(), kNone),
        gradients_(program.values.size(), kNone),
        hidden_(program.operations.size(), kNone),
        varies_(program.values.size()) {
    std::vector<StoreKv> stores(program.cache_layers.size());
    for (int index = 0; index < std::ssize(program.operations); ++index) {
      const Action& action = action_of(index);
      std::vector<ValueId>& inputs = inputs_.emplace_back(inputs_of(action));
      if (const auto* store = std::get_if<StoreKv>(&action)) {
        stores[store->cache_layer] = *store;
        continue;
      }
      if (const auto* attention = std::get_if<Attention>(&action)) {
        inputs.insert(inputs.end(),
                      {stores[attention->cache_layer].keys, stores[attention->cache_layer].values});
      }
      varies_[output_of(action)] =
          correction_of(index).is_trained() ||
          std::any_of(inputs.begin(), inputs.end(), [&](ValueId id) { return varies_[id]; });
    }
  }

  Tape record(bool recompute) {
    const int head = check_trainable(program_);
    for (int index = 0; index < head; ++index) forward(index);
    begin(Kind::loss, head);
    read_inputs(head);
    write_gradients(head);
    for (int end = head, first = head; end > 0; end = first) {
      while (first > 0 && layer_of(first - 1) == layer_of(end - 1)) --first;
      if (recompute) replay(first, end);
      for (int index = end - 1; index >= first; --index) backward(index);
    }
    const ArenaPlan plan = plan_arena(lifetimes_, 1);
    for (size_t i = 0; i < lifetimes_.size(); ++i) tape_.buffers[i].offset = plan.offsets[i];
    tape_.floats = plan.bytes;
    return std::move(tape_);
  }

 private:
  const Action& action_of(int index) const { return program_.operations[index].action; }
  std::optional<int> layer_of(int index) const {
    const std::string& id = program_.operations[index].id;
    return id.starts_with("layer.") ? layer_in_name(id) : std::nullopt;
  }
  Correction correction_of(int index) const {
    const auto* product = std::get_if<Matmul>(&action_of(index));
    return product == nullptr ? Correction() : corrections_[product->weight];
  }

  bool backward_reads_inputs(int index) const {
    return is_one_of<Norm, Activate, Attention>(action_of(index)) || correction_of(index).is_trained();
  }
  bool backward_reads_output(int index) const {
    const auto* scale = std::get_if<Scale>(&action_of(index));
    return scale != nullptr && scale->soft_cap != 0;
  }

  Instruction& begin(Kind kind, int index) {
    return tape_.instructions.emplace_back(Instruction{kind, index});
  }
  int now() const { return static_cast<int>(tape_.instructions.size()); }

  BufferId create(int width, Rows rows) {
    tape_.buffers.push_back({.width = width, .rows = rows});
    lifetimes_.push_back({.bytes = stride_for(width), .first = now(), .last = now()});
    return static_cast<BufferId>(lifetimes_.size() - 1);
  }
  BufferId create_like(ValueId value) {
    return create(program_.values[value].width, program_.values[value].rows);
  }
  BufferId use(BufferId buffer) {
    lifetimes_[buffer].last = now();
    return buffer;
  }

  void read_inputs(int index) {
    for (size_t i = 0; i < inputs_[index].size(); ++i) {
      tape_.instructions.back().inputs[i].value = use(values_[inputs_[index][i]]);
    }
  }

  void write_gradients(int index) {
    for (size_t i = 0; i < inputs_[index].size(); ++i) {
      const ValueId value = inputs_[index][i];
      if (!varies_[value]) continue;
      Instruction::Input& input = tape_.instructions.back().inputs[i];
      input.is_first = gradients_[value] == kNone;
      if (input.is_first) gradients_[value] = create_like(value);
      input.gradient = use(gradients_[value]);
    }
  }

  void forward(int index) {
    const ValueId output = output_of(action_of(index));
    if (output == kNone) return;
    Instruction& instruction = begin(Kind::forward, index);
    read_inputs(index);
    instruction.output = values_[output] = create_like(output);
    if (const int rank = correction_of(index).rank; rank > 0) {
      instruction.hidden = hidden_[index] = create(rank, program_.values[output].rows);
    }
  }

  void backward(int index) {
    const ValueId output = output_of(action_of(index));
    if (output == kNone || gradients_[output] == kNone) return;
    Instruction& instruction = begin(Kind::backward, index);
    instruction.output_gradient = use(gradients_[output]);
    if (backward_reads_inputs(index)) read_inputs(index);
    if (backward_reads_output(index)) instruction.output = use(values_[output]);
    if (correction_of(index).is_trained()) instruction.hidden = use(hidden_[index]);
    write_gradients(index);
  }

  // Runs again those of operations [first, end) whose results their backward pass will read.
  void replay(int first, int end) {
    std::set<ValueId> needed;
    for (int index = end - 1; index >= first; --index) {
      const ValueId output = output_of(action_of(index));
      if (output == kNone) continue;
      if (varies_[output] && backward_reads_output(index)) needed.insert(output);
      if (needed.contains(output) || (varies_[output] && backward_reads_inputs(index))) {
        needed.insert(inputs_[index].begin(), inputs_[index].end());
      }
    }
    for (int index = first; index < end; ++index) {
      if (needed.contains(output_of(action_of(index)))) forward(index);
    }
  }

  const Program& program_;
  const Corrections& corrections_;
  std::vector<std::vector<ValueId>> inputs_;  // by operation
  std::vector<BufferId> values_;              // by ValueId: where each was last written
  std::vector<BufferId> gradients_;
  std::vector<BufferId> hidden_;  // by operation
  std::vector<bool> varies_;      // by ValueId: whether it depends on anything that is trained
  std::vector<Lifetime> lifetimes_;
  Tape tape_;
};

}  // namespace

int check_trainable(const Program& program) {
  const std::vector<Operation>& operations = program.operations;
  for (const Operation& operation : operations) {
    if (has_gradient(operation.action)) continue;
    fail_usage(
        "this model cannot be trained: its operation {} ({}) has no gradient; only models of causal "
        "attention and dense feed-forward layers can be",
        operation.id, kind_name(operation.action));
  }
  int head = static_cast<int>(operations.size()) - 1;
  if (head > 0 && std::holds_alternative<Scale>(operations[head].action)) --head;
  if (!std::holds_alternative<Matmul>(operations[head].action)) {
    fail_usage("this model cannot be trained: its operation {} ({}) comes after the head; remove it",
               operations[head].id, kind_name(operations[head].action));
  }
  return head;
}

Tape make_tape(const Program& program, const Corrections& corrections, bool recompute) {
  return Recorder(program, corrections).record(recompute);
}

}  // namespace isotone::training
