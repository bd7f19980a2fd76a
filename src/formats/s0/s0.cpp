#include "formats/s0/s0.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "formats/tensor_table.h"
#include "formats/torch/torch_file.h"

namespace isotone {
namespace {

using Kind = PickleValue::Kind;

constexpr size_t kLongestName = 1024;

// No setting is a container, so those are left out.
FieldValue scalar_field(const PickleValue& value) {
  if (value.kind == Kind::boolean) return {value.integer != 0};
  if (value.kind == Kind::integer) return {value.integer};
  if (value.kind == Kind::real) return {value.real};
  if (value.kind == Kind::text) return {printable(value.text)};
  return {};
}

// Calls visit(key, value) for each key that is a string.
template <class Visit>
void each_member(const PickleValue* dict, const Visit& visit) {
  if (dict == nullptr || dict->kind != Kind::dict) return;
  for (size_t i = 0; i < dict->items.size(); i += 2) {
    const PickleValue& key = *dict->items[i];
    if (key.kind == Kind::text) visit(key.text.substr(0, kLongestName), *dict->items[i + 1]);
  }
}

FieldValue read_settings(const PickleValue& root) {
  std::map<std::string_view, FieldValue> sorted;
  each_member(root.find("config"),
              [&](std::string_view key, const PickleValue& value) { sorted[key] = scalar_field(value); });
  FieldValue::Object config;
  for (auto& [key, value] : sorted) config.push_back({std::string(key), std::move(value)});
  FieldValue::Object settings{{"config", {std::move(config)}}};
  if (const PickleValue* size = root.find("vocab_size"))
    settings.push_back({"vocab_size", scalar_field(*size)});
  return {std::move(settings)};
}

Checkpoint read_s0_torch(const std::string& path) {
  TorchFile file(path);
  Checkpoint checkpoint{.metadata = Field(read_settings(file.root()), path)};
  each_member(file.root().find("model"), [&](std::string_view name, const PickleValue& value) {
    if (!is_s0_mask(name)) checkpoint.tensors[std::string(name)] = file.read_tensor(name, value);
  });
  return checkpoint;
}

void check_finite(const std::string& name, const Tensor& tensor, const Matrix& matrix) {
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    for (const float value : matrix.read_floats(row, 1)) {
      if (std::isfinite(value)) continue;
      fail("{}: tensor {} holds {}; use a checkpoint from before training diverged", tensor.file,
           printable(name), std::isnan(value) ? "NaN" : "an infinity");
    }
  }
}

// Row 0 of struct.weight is added to every input, as a row of the positions is.
void fold_structure(Tensors& tensors) {
  const auto structure = tensors.find("struct.weight");
  const auto positions = tensors.find("pos.weight");
  if (structure == tensors.end() || positions == tensors.end()) return;
  const std::optional<Matrix>& types = structure->second.matrix;
  std::optional<Matrix>& table = positions->second.matrix;
  if (!types || !table) return;
  if (structure->second.shape.size() != 2 || types->columns() != table->columns()) {
    fail("{}: tensor struct.weight has shape {}, but pos.weight has {}; their rows must be of one length",
         structure->second.file, describe_shape(structure->second.shape),
         describe_shape(positions->second.shape));
  }
  const std::vector<float> first = types->read_floats(0, 1);
  std::vector<float> sums = table->read_floats(0, table->rows());
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += first[i % first.size()];
  table = Matrix::from_floats(table->rows(), table->columns(), sums);
  tensors.erase(structure);
}

// The trainer ties the two, and saves both.
void drop_tied_head(Tensors& tensors) {
  const auto head = tensors.find("head.weight");
  const auto embedding = tensors.find("tok.weight");
  if (head == tensors.end() || embedding == tensors.end() || head->second.shape != embedding->second.shape)
    return;
  const std::optional<Matrix>& a = head->second.matrix;
  const std::optional<Matrix>& b = embedding->second.matrix;
  if (!a || !b) return;
  for (int64_t row = 0; row < a->rows(); ++row) {
    if (a->read_floats(row, 1) != b->read_floats(row, 1)) return;
  }
  tensors.erase(head);
}

}  // namespace

Checkpoint read_s0(const std::string& path) {
  Checkpoint checkpoint = path.ends_with(".json") ? read_s0_json(path) : read_s0_torch(path);
  checkpoint.format = Checkpoint::Format::s0;
  checkpoint.path = path;
  if (checkpoint.tensors.empty()) {
    fail(
        "{}: has no tensors under \"model\" or \"state\", so it is no S0 checkpoint; for another model, give "
        "its folder or a GGUF file",
        path);
  }
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (tensor.matrix) check_finite(name, tensor, *tensor.matrix);
  }
  fold_structure(checkpoint.tensors);
  drop_tied_head(checkpoint.tensors);
  return checkpoint;
}

}  // namespace isotone
