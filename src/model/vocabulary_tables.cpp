#include "model/vocabulary_tables.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"

namespace isotone {
namespace {

constexpr Part kEmbedding{"embedding"};
constexpr Part kHead{"head"};

// Every row counts: training may have changed only those of a few new tokens.
bool are_equal(const Matrix& a, const Matrix& b) {
  constexpr int64_t kBandBytes = 1 << 20;
  if (a.rows() != b.rows()) return false;
  const int64_t band = std::max<int64_t>(kBandBytes / a.row_bytes(), 1);
  std::vector<std::byte> a_scratch;
  std::vector<std::byte> b_scratch;
  for (int64_t first = 0; first < a.rows(); first += band) {
    const int64_t rows = std::min(band, a.rows() - first);
    const bool same = a.type() == b.type()
                          ? std::memcmp(a.read(first, rows, a_scratch).data(),
                                        b.read(first, rows, b_scratch).data(), rows * a.row_bytes()) == 0
                          : a.read_floats(first, rows) == b.read_floats(first, rows);
    a.release(first, rows);
    b.release(first, rows);
    if (!same) return false;
  }
  return true;
}

VocabularyTables find_whole_tables(const ModelSpec& spec, TensorFinder& tensors) {
  const auto table = [&](Part part, int64_t rows) {
    const bool transposed = spec.embedding_transposed && part.name == kEmbedding.name;
    return transposed ? tensors.transposed_matrix(part, rows, spec.width)
                      : tensors.matrix(part, rows, spec.width);
  };
  const bool has_embedding = tensors.has(kEmbedding, TensorKind::weight);
  const bool head_is_unused = has_embedding && (!spec.head || spec.ignore_stored_head);
  if (head_is_unused) tensors.ignore(kHead);
  const bool has_head = !head_is_unused && tensors.has(kHead, TensorKind::weight);
  const bool tied =
      !spec.head || spec.tied_head == Presence::yes || (spec.tied_head == Presence::as_stored && !has_head);
  if (tied && !(has_head && has_embedding)) {
    // A tied pair may have been saved under either name.
    const int64_t rows = spec.vocabulary.value_or(TensorFinder::kAnyRows);
    return {.embedding = table(has_head ? kHead : kEmbedding, rows)};
  }

  FoundTensor embedding = table(kEmbedding, TensorFinder::kAnyRows);
  FoundTensor head = table(kHead, TensorFinder::kAnyRows);
  // The shorter table is the vocabulary; the other's further rows are padding.
  const int64_t rows = std::min(embedding.matrix.rows(), head.matrix.rows());
  table(embedding.matrix.rows() == rows ? kEmbedding : kHead, spec.vocabulary.value_or(rows));
  // As in Transformers, a head that was saved and differs is used even if the settings tie it.
  if (tied && are_equal(embedding.matrix, head.matrix)) return {.embedding = embedding};
  embedding.matrix = embedding.matrix.slice_rows(0, rows);
  head.matrix = head.matrix.slice_rows(0, rows);
  return {.embedding = embedding, .head = head};
}

}  // namespace

VocabularyTables find_vocabulary_tables(const ModelSpec& spec, TensorFinder& tensors) {
  VocabularyTables tables = find_whole_tables(spec, tensors);
  if (const std::optional<int> rows = spec.vocabulary_limit) {
    if (*rows > tables.embedding.matrix.rows()) {
      fail("tensor {} has {} rows, which is fewer than {}", tables.embedding.name,
           tables.embedding.matrix.rows(), *rows);
    }
    tables.embedding.matrix = tables.embedding.matrix.slice_rows(0, *rows);
    if (tables.head) tables.head->matrix = tables.head->matrix.slice_rows(0, *rows);
  }
  return tables;
}

}  // namespace isotone
