// Finds the tensors of a model's parts by the names that its family gives, checks their shapes,
// and keeps count of those used.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "formats/checkpoint.h"
#include "model/family.h"

namespace isotone {

// A piece of the model that owns a weight and perhaps a bias: "query" in layer 3, "final_norm".
struct Part {
  std::string_view name;
  int layer = 0;
  int expert = 0;
};

// Codes and exponents are the two halves of a weight in MXFP4.
enum class TensorKind { weight, bias, codes, exponents };

struct FoundTensor {
  std::string name;
  Matrix matrix;
};

class TensorFinder {
 public:
  static constexpr int64_t kAnyRows = -1;

  // Both must outlive the finder.
  TensorFinder(const Checkpoint& checkpoint, const Family& family)
      : checkpoint_(checkpoint), family_(family) {}

  // Whether the family names the part at all.
  bool knows(Part part) const { return !family_.tensor_stems(part.name, part.layer).empty(); }
  bool has(Part part, TensorKind kind) const { return find(part, kind) != nullptr; }
  bool is_transposed(Part part) const { return family_.is_transposed(part.name); }

  // The tensor as stored, which must have this shape, slowest dimension first. Only in the last
  // dimension does a size of 1 count.
  FoundTensor take(Part part, TensorKind kind, std::vector<int64_t> shape);
  // The part's weight as [rows, columns], however it is stored.
  FoundTensor matrix(Part part, int64_t rows, int64_t columns);
  // The same, for a weight that is stored as [columns, rows].
  FoundTensor transposed_matrix(Part part, int64_t rows, int64_t columns);
  // A stack of `count` matrices that is stored as codes and exponents.
  FoundTensor split_mxfp4(Part part, int64_t count, int64_t rows, int64_t columns);
  // As f32 [1, length].
  FoundTensor vector(Part part, TensorKind kind, int64_t length);
  // The values of a weight that holds settings.
  std::vector<float> positive_numbers(Part part, int64_t length);

  // Lets the checkpoint hold the part's tensors, though the model has no use for them.
  void ignore(Part part);
  // The same for every tensor whose name starts with the part's and a dot.
  void ignore_all_within(Part part);
  // Throws if a tensor is neither used nor listed as ignored.
  void check_all_used() const;

 private:
  std::vector<std::string> stems(Part part) const;
  const Tensors::value_type* find(Part part, TensorKind kind) const;
  const Tensors::value_type& use(Part part, TensorKind kind);

  const Checkpoint& checkpoint_;
  const Family& family_;
  std::set<std::string_view> used_;
};

}  // namespace isotone
