#include "program/split.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "program/operation_id.h"

namespace isotone {
namespace {

using OperationSpan = std::span<const Operation>;

// kNone outside the layers.
int layer_of(const Operation& operation) { return split_operation_id(operation.id).layer; }

size_t start_of_layer(OperationSpan operations, int layer) {
  const auto reaches = [&](const Operation& operation) { return layer_of(operation) >= layer; };
  return std::find_if(operations.begin(), operations.end(), reaches) - operations.begin();
}

std::set<int> cache_layers_of(OperationSpan operations) {
  std::set<int> layers;
  for (const Operation& operation : operations) {
    if (const auto* store = std::get_if<StoreKv>(&operation.action)) layers.insert(store->cache_layer);
    if (const auto* attention = std::get_if<Attention>(&operation.action))
      layers.insert(attention->cache_layer);
  }
  return layers;
}

struct Cut {
  size_t index = 0;                 // of the first operation behind it
  ValueId passed = kNone;           // from the front to the back
  std::vector<Operation> repeated;  // those before the first layer whose values the back needs too
};

std::optional<Cut> find_cut(const Program& program, int first_back_layer) {
  const OperationSpan operations = program.operations;
  const size_t first_layer = start_of_layer(operations, 0);
  Cut cut{.index = start_of_layer(operations, first_back_layer)};
  if (cut.index == first_layer || cut.index == operations.size()) return std::nullopt;
  const std::set<int> front_layers = cache_layers_of(operations.first(cut.index));
  for (const int layer : cache_layers_of(operations.subspan(cut.index))) {
    if (front_layers.contains(layer)) return std::nullopt;
  }

  std::set<ValueId> needed;
  for (size_t index = operations.size(); index-- > 0;) {
    const Operation& operation = operations[index];
    const ValueId output = output_of(operation.action);
    if (index < cut.index) {
      if (!needed.contains(output)) continue;
      if (cut.passed == kNone) {
        cut.passed = output;
        continue;
      }
      if (index >= first_layer) return std::nullopt;
      cut.repeated.insert(cut.repeated.begin(), operation);
    }
    for (const ValueId input : inputs_of(operation.action)) needed.insert(input);
  }
  if (cut.passed == kNone || program.values[cut.passed].rows != Rows::tokens) return std::nullopt;
  return cut;
}

// The program with only these operations, and the cache and state layers that they use.
Program with_operations(const Program& whole, std::vector<Operation> operations) {
  Program part{
      .weights = whole.weights, .values = whole.values, .rotaries = whole.rotaries, .result = whole.result};
  std::map<int, int> cache_layers;
  for (const int layer : cache_layers_of(operations)) {
    cache_layers[layer] = static_cast<int>(part.cache_layers.size());
    part.cache_layers.push_back(whole.cache_layers[layer]);
  }
  const auto renumber = [&](auto& op) {
    if constexpr (requires { op.cache_layer; }) op.cache_layer = cache_layers.at(op.cache_layer);
    if constexpr (requires { op.state_layer; }) {
      part.state_layers.push_back(whole.state_layers[op.state_layer]);
      op.state_layer = static_cast<int>(part.state_layers.size()) - 1;
    }
  };
  for (Operation& operation : operations) std::visit(renumber, operation.action);
  part.operations = std::move(operations);
  return part;
}

}  // namespace

int count_layers(const Program& program) {
  int layers = 0;
  for (const Operation& operation : program.operations) layers = std::max(layers, layer_of(operation) + 1);
  return layers;
}

bool can_split(const Program& program, int first_back_layer) {
  return find_cut(program, first_back_layer).has_value();
}

SplitProgram split_layers(const Program& program, int first_back_layer) {
  Cut cut = find_cut(program, first_back_layer).value();
  const auto middle = program.operations.begin() + static_cast<ptrdiff_t>(cut.index);
  SplitProgram split{.front = with_operations(program, {program.operations.begin(), middle})};
  split.front.result = split.front.add("passed_state", SelectOutputs{.input = cut.passed});

  // A step's inputs replace this look-up, so its table only gives the width.
  const Embed received{.table = static_cast<WeightId>(program.weights.size()),
                       .index = Embed::Index::segment,
                       .output = cut.passed};
  std::vector<Operation> back = std::move(cut.repeated);
  back.insert(back.begin(), {.id = "received_state", .action = received});
  back.insert(back.end(), middle, program.operations.end());
  split.back = with_operations(program, std::move(back));
  const std::vector<float> zeros(program.values[cut.passed].width);
  split.back.add_weight("received_state", Role::position, Matrix::from_floats(1, std::ssize(zeros), zeros));
  return split;
}

}  // namespace isotone
