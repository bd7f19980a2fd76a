#include "program/patch.h"

#include <algorithm>
#include <utility>

#include "base/edit_distance.h"
#include "base/fail.h"
#include "base/overloaded.h"
#include "program/fuse.h"

namespace isotone {
namespace {

using Operations = std::vector<Operation>;

size_t index_of(const Operations& operations, const std::string& id) {
  const auto found = std::find_if(operations.begin(), operations.end(),
                                  [&](const Operation& operation) { return operation.id == id; });
  if (found != operations.end()) return found - operations.begin();
  const auto nearest =
      std::min_element(operations.begin(), operations.end(), [&](const Operation& a, const Operation& b) {
        return edit_distance(id, a.id) < edit_distance(id, b.id);
      });
  fail("no operation is named {}; did you mean {}?", id, nearest->id);
}

// The matrices that the operation multiplies by or looks up.
std::vector<WeightId*> matrices_of(Action& action) {
  if (auto* embed = std::get_if<Embed>(&action)) return {&embed->table};
  if (auto* matmul = std::get_if<Matmul>(&action)) return {&matmul->weight};
  std::vector<WeightId*> matrices;
  if (auto* experts = std::get_if<Experts>(&action)) {
    for (Expert& expert : experts->experts)
      matrices.insert(matrices.end(), {&expert.gate, &expert.up, &expert.down});
  }
  return matrices;
}

class Editor {
 public:
  explicit Editor(Program& program) : program_(program), operations_(program.operations) {}

  void apply(const ExecutionPatch::Set& entry) {
    Operation& operation = operations_[index_of(operations_, entry.id)];
    const bool multiplies =
        std::holds_alternative<Matmul>(operation.action) || std::holds_alternative<Experts>(operation.action);
    if (!multiplies && (entry.f32_activations || !entry.kernel_set.empty())) {
      fail("{} is of the kind {}; only matmul and experts have a choice of activations or kernel", entry.id,
           kind_name(operation.action));
    }
    if (entry.f32_activations) operation.f32_activations = entry.f32_activations;
    if (!entry.kernel_set.empty()) operation.kernel_set = entry.kernel_set;
    if (entry.weight_type) convert_weights(operation, *entry.weight_type);
  }

  void apply(const ExecutionPatch::Remove& entry) {
    const size_t index = index_of(operations_, entry.id);
    const ValueId output = output_of(operations_[index].action);
    if (output == kNone) fail("{} fills the cache; remove the attention that reads it instead", entry.id);
    ValueId input = first_input(operations_[index]);
    if (!entry.keep.empty()) {
      const std::vector<ValueId> inputs = inputs_of(operations_[index].action);
      const ValueId kept = value_of(entry.keep);
      if (std::find(inputs.begin(), inputs.end(), kept) == inputs.end()) {
        fail("{} does not read {}; it reads {}", entry.id, entry.keep, names_of(inputs));
      }
      input = kept;
    }
    expect_same_shape(entry.id, input, output);
    removed_.push_back(std::move(operations_[index]));
    operations_.erase(operations_.begin() + static_cast<ptrdiff_t>(index));
    redirect(output, input, index);
    for (Operation& operation : removed_) replace_input(operation.action, output, input);
  }

  void apply(const ExecutionPatch::Insert& entry) {
    if (std::any_of(operations_.begin(), operations_.end(),
                    [&](auto& other) { return other.id == entry.id; })) {
      fail("the id {} is taken; choose another", entry.id);
    }
    const size_t anchor = index_of(operations_, entry.anchor);
    const size_t place = entry.before ? anchor : anchor + 1;
    const ValueId input = entry.before ? first_input(operations_[anchor]) : value_of(entry.anchor);
    const Operation operation = make_operation(entry, input);
    expect_ready(entry.id, operation.action, place);
    const ValueId output = program_.add(entry.id, operation.action);
    expect_same_shape(entry.id, input, output);
    operations_.back().f32_activations = operation.f32_activations;
    operations_.back().kernel_set = operation.kernel_set;
    std::rotate(operations_.begin() + static_cast<ptrdiff_t>(place), operations_.end() - 1,
                operations_.end());
    if (entry.before) {
      replace_input(operations_[place + 1].action, input, output);
    } else {
      redirect(input, output, place + 1);
    }
  }

 private:
  // A matrix that another operation uses too, such as a tied head, stays as it is for that one.
  void convert_weights(Operation& operation, DType type) {
    const std::vector<WeightId*> matrices = matrices_of(operation.action);
    if (matrices.empty()) fail("{} has no matrix to convert", operation.id);
    std::vector<int> users(program_.weights.size());
    for (const Operation& other : operations_) {
      for (const WeightId weight : weights_of(other.action)) ++users[weight];
    }
    for (WeightId* id : matrices) {
      Weight weight = program_.weights[*id];
      if (weight.matrix.type() == type) continue;
      if (weight.matrix.columns() % info(type).block_values != 0) {
        fail("{} has {} columns, but {} needs a multiple of {}", weight.name, weight.matrix.columns(),
             info(type).name, info(type).block_values);
      }
      if (users[*id] > 1) *id = program_.add_weight(weight.name, weight.role, {});
      program_.weights[*id].matrix = weight.matrix.converted(type);
    }
  }

  Operation make_operation(const ExecutionPatch::Insert& entry, ValueId input) const {
    return std::visit(
        Overloaded{[&](const ExecutionPatch::CopyOf& original) { return copy_of(original.id, input); },
                   [&](const ExecutionPatch::SumWith& other) {
                     return Operation{.action = Add{.left = input, .right = value_of(other.id)}};
                   },
                   [&](auto op) {
                     op.input = input;
                     return Operation{.action = op};
                   }},
        entry.step);
  }

  // Copying an operation that was removed moves it.
  Operation copy_of(const std::string& id, ValueId input) const {
    const auto removed =
        std::find_if(removed_.begin(), removed_.end(), [&](auto& gone) { return gone.id == id; });
    Operation copy = removed != removed_.end() ? *removed : operations_[index_of(operations_, id)];
    if (output_of(copy.action) == kNone) fail("{} fills the cache, so it cannot be copied", id);
    replace_input(copy.action, first_input(copy), input);
    return copy;
  }

  static ValueId first_input(const Operation& operation) {
    const std::vector<ValueId> inputs = inputs_of(operation.action);
    if (inputs.empty()) fail("{} has no input", operation.id);
    return inputs[0];
  }

  ValueId value_of(const std::string& id) const {
    const ValueId value = output_of(operations_[index_of(operations_, id)].action);
    if (value == kNone) fail("{} has no output", id);
    return value;
  }

  std::string names_of(const std::vector<ValueId>& values) const {
    std::string names;
    for (const ValueId value : values) names += (names.empty() ? "" : " and ") + program_.values[value].name;
    return names;
  }

  void expect_same_shape(const std::string& id, ValueId input, ValueId output) const {
    const Value& from = program_.values[input];
    const Value& to = program_.values[output];
    if (from.rows != to.rows)
      fail("{} selects rows, so its output and input cannot stand for each other", id);
    if (from.width != to.width) {
      fail("{} turns a width of {} into {}, so its output and input cannot stand for each other", id,
           from.width, to.width);
    }
  }

  // Nothing that the action reads may be written at or after `place`.
  void expect_ready(const std::string& id, const Action& action, size_t place) const {
    const std::vector<ValueId> inputs = inputs_of(action);
    const auto* attention = std::get_if<Attention>(&action);
    for (size_t later = place; later < operations_.size(); ++later) {
      const Action& writer = operations_[later].action;
      const auto* store = std::get_if<StoreKv>(&writer);
      if (std::find(inputs.begin(), inputs.end(), output_of(writer)) != inputs.end() ||
          (attention != nullptr && store != nullptr && store->cache_layer == attention->cache_layer)) {
        fail("{} needs {}, which runs later", id, operations_[later].id);
      }
    }
  }

  void redirect(ValueId from, ValueId to, size_t first_reader) {
    for (size_t index = first_reader; index < operations_.size(); ++index) {
      replace_input(operations_[index].action, from, to);
    }
    if (program_.result == from) program_.result = to;
  }

  Program& program_;
  Operations& operations_;
  Operations removed_;
};

template <class Entry>
void apply_each(Editor& editor, std::string_view list, const std::vector<Entry>& entries) {
  for (size_t index = 0; index < entries.size(); ++index) {
    try {
      editor.apply(entries[index]);
    } catch (const Error& error) {
      fail_usage("executionPatch.{}[{}]: {}", list, index, error.what());
    }
  }
}

void drop_unread(Program& program) {
  std::vector<int> readers = count_readers(program);
  std::vector<bool> cache_is_read(program.cache_layers.size());
  Operations kept;
  for (auto operation = program.operations.rbegin(); operation != program.operations.rend(); ++operation) {
    const Action& action = operation->action;
    const auto* store = std::get_if<StoreKv>(&action);
    if (store != nullptr ? !cache_is_read[store->cache_layer] : readers[output_of(action)] == 0) {
      for (const ValueId input : inputs_of(action)) --readers[input];
      continue;
    }
    if (const auto* attention = std::get_if<Attention>(&action)) cache_is_read[attention->cache_layer] = true;
    kept.push_back(std::move(*operation));
  }
  program.operations.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

}  // namespace

Program apply_patch(Program program, const ExecutionPatch& patch) {
  Editor editor(program);
  apply_each(editor, "set", patch.set);
  apply_each(editor, "remove", patch.remove);
  apply_each(editor, "add", patch.add);
  if (!patch.remove.empty()) drop_unread(program);
  return program;
}

}  // namespace isotone
