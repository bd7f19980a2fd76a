#include "model/tensor_finder.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "formats/tensor_table.h"

namespace isotone {
namespace {

const char* suffix(TensorKind kind) { return kind == TensorKind::weight ? ".weight" : ".bias"; }

}  // namespace

const Tensors::value_type* TensorFinder::find(Part part, TensorKind kind) const {
  for (const std::string& stem : family_.tensor_stems(part.name, part.layer)) {
    auto found = checkpoint_.tensors.find(stem + suffix(kind));
    // A parameter that belongs to no module has no suffix.
    if (found == checkpoint_.tensors.end() && kind == TensorKind::weight)
      found = checkpoint_.tensors.find(stem);
    // A layer norm that came from TensorFlow has other suffixes.
    if (found == checkpoint_.tensors.end())
      found = checkpoint_.tensors.find(stem + (kind == TensorKind::weight ? ".gamma" : ".beta"));
    if (found != checkpoint_.tensors.end()) return &*found;
  }
  return nullptr;
}

FoundTensor TensorFinder::take(Part part, TensorKind kind, std::vector<int64_t> shape) {
  const Tensors::value_type* found = find(part, kind);
  if (found == nullptr) {
    const std::vector<std::string> stems = family_.tensor_stems(part.name, part.layer);
    if (stems.empty())
      fail("{}: a {} model has no tensor for {}", checkpoint_.path, family_.name(), part.name);
    fail("{}: the settings call for tensor {}{}, which is missing; download the model again",
         checkpoint_.path, stems[0], suffix(kind));
  }
  const auto& [name, tensor] = *found;
  if (!tensor.matrix) {
    fail(
        "{}: tensor {} has type {}, which is not supported; get the model in a type such as Q4_K_M, Q8_0 or "
        "BF16",
        tensor.file, name, tensor.type_name);
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t stored = axis == 0 ? tensor.matrix->rows() : tensor.matrix->columns();
    if (shape[axis] == kAnyRows) shape[axis] = std::max<int64_t>(stored, 1);
  }
  if (tensor.shape != shape) {
    fail("{}: tensor {} has shape {}, but the settings call for {}; download the model again", tensor.file,
         name, describe_shape(tensor.shape), describe_shape(shape));
  }
  used_.insert(name);
  return {name, *tensor.matrix};
}

FoundTensor TensorFinder::matrix(Part part, int64_t rows, int64_t columns) {
  if (family_.is_transposed(part.name)) return transposed_matrix(part, rows, columns);
  return take(part, TensorKind::weight, {rows, columns});
}

FoundTensor TensorFinder::transposed_matrix(Part part, int64_t rows, int64_t columns) {
  FoundTensor found = take(part, TensorKind::weight, {columns, rows});
  found.matrix = found.matrix.transposed();
  return found;
}

FoundTensor TensorFinder::vector(Part part, TensorKind kind, int64_t length) {
  FoundTensor found = take(part, kind, {length});
  found.matrix = found.matrix.converted(DType::f32);
  return found;
}

std::vector<float> TensorFinder::positive_numbers(Part part, int64_t length) {
  const FoundTensor found = vector(part, TensorKind::weight, length);
  std::vector<float> values = found.matrix.read_floats(0, 1);
  for (const float value : values) {
    if (std::isnormal(value) && value > 0) continue;
    fail("{}: tensor {} holds {}, but positive numbers are needed; download the model again",
         checkpoint_.path, found.name, value);
  }
  return values;
}

void TensorFinder::ignore(Part part) {
  for (const TensorKind kind : {TensorKind::weight, TensorKind::bias}) {
    if (const auto* found = find(part, kind)) used_.insert(found->first);
  }
}

void TensorFinder::check_all_used() const {
  for (const auto& [name, tensor] : checkpoint_.tensors) {
    if (used_.contains(name) || family_.ignores(name)) continue;
    fail(
        "{}: tensor {} has no place in a {} model with these settings; check that the settings belong to "
        "the weights, or use a plain language model",
        tensor.file, printable(name), family_.name());
  }
}

}  // namespace isotone
