#include "model/tensor_finder.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "formats/tensor_table.h"

namespace isotone {
namespace {

// The usual one first. A parameter that belongs to no module has a name of its own, and a layer
// norm that came from TensorFlow has Greek ones.
std::vector<const char*> suffixes(TensorKind kind) {
  if (kind == TensorKind::weight) return {".weight", "", ".gamma"};
  if (kind == TensorKind::bias) return {".bias", "_bias", ".beta"};
  return {kind == TensorKind::codes ? "_blocks" : "_scales"};
}

// A stem may bring its own separator.
std::string tensor_name(const std::string& stem, std::string_view suffix) {
  return stem + std::string(suffix.substr(stem.ends_with('_') && !suffix.empty() ? 1 : 0));
}

std::vector<int64_t> squeezed(std::vector<int64_t> shape) {
  if (!shape.empty()) shape.erase(std::remove(shape.begin(), shape.end() - 1, 1), shape.end() - 1);
  return shape;
}

void check_shape(const std::string& name, const Tensor& tensor, const std::vector<int64_t>& shape) {
  if (squeezed(tensor.shape) == squeezed(shape)) return;
  fail("{}: tensor {} has shape {}, but the settings call for {}; download the model again", tensor.file,
       name, describe_shape(tensor.shape), describe_shape(shape));
}

FileBytes raw_bytes(const Tensors::value_type& found, const std::vector<int64_t>& shape) {
  const auto& [name, tensor] = found;
  check_shape(name, tensor, shape);
  int64_t count = 1;
  for (const int64_t size : shape) count = checked_multiply(count, size, tensor.file);
  if (tensor.type_name != "U8" || std::ssize(tensor.unread.bytes) != count) {
    fail("{}: tensor {} must be {} bytes of type U8; download the model again", tensor.file, name, count);
  }
  return tensor.unread;
}

}  // namespace

std::vector<std::string> TensorFinder::stems(Part part) const {
  constexpr std::string_view kExpert = "{expert}";
  std::vector<std::string> stems = family_.tensor_stems(part.name, part.layer);
  for (std::string& stem : stems) {
    const size_t at = stem.find(kExpert);
    if (at != std::string::npos) stem.replace(at, kExpert.size(), std::to_string(part.expert));
  }
  return stems;
}

const Tensors::value_type* TensorFinder::find(Part part, TensorKind kind) const {
  for (const std::string& stem : stems(part)) {
    for (const char* suffix : suffixes(kind)) {
      const auto found = checkpoint_.tensors.find(tensor_name(stem, suffix));
      if (found != checkpoint_.tensors.end()) return &*found;
    }
  }
  return nullptr;
}

const Tensors::value_type& TensorFinder::use(Part part, TensorKind kind) {
  const Tensors::value_type* found = find(part, kind);
  if (found == nullptr) {
    if (!knows(part))
      fail("{}: a {} model has no tensor for {}", checkpoint_.path, family_.name(), part.name);
    fail("{}: the settings call for tensor {}, which is missing; download the model again", checkpoint_.path,
         tensor_name(stems(part)[0], suffixes(kind)[0]));
  }
  used_.insert(found->first);
  return *found;
}

FoundTensor TensorFinder::take(Part part, TensorKind kind, std::vector<int64_t> shape) {
  const auto& [name, tensor] = use(part, kind);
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
  check_shape(name, tensor, shape);
  return {name, *tensor.matrix};
}

FoundTensor TensorFinder::split_mxfp4(Part part, int64_t count, int64_t rows, int64_t columns) {
  constexpr DTypeInfo kType = info(DType::mxfp4);
  const int64_t blocks = columns / kType.block_values;
  const Tensors::value_type& codes = use(part, TensorKind::codes);
  const FileBytes code_bytes = raw_bytes(codes, {count, rows, blocks, kType.block_bytes - 1});
  const FileBytes exponents = raw_bytes(use(part, TensorKind::exponents), {count, rows, blocks});
  return {codes.first, Matrix::from_split_mxfp4(count * rows, columns, code_bytes, exponents)};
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

void TensorFinder::ignore_all_within(Part part) {
  for (const std::string& stem : stems(part)) {
    for (const auto& [name, tensor] : checkpoint_.tensors) {
      if (name.starts_with(stem + ".")) used_.insert(name);
    }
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
