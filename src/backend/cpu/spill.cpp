#include "backend/cpu/spill.h"

#include <algorithm>

#include "backend/cpu/weight_sizes.h"
#include "system/mapped_file.h"
#include "system/scratch_file.h"
#include "tensor/matrix_source.h"

namespace isotone::cpu {

std::vector<Matrix> spill(std::span<const Matrix> matrices, ThreadPool& pool) {
  struct Task {
    const Matrix* matrix;
    int64_t first_row;
    int64_t rows;
    int64_t offset;
  };
  std::vector<Task> tasks;
  int64_t bytes = 0;
  for (const Matrix& matrix : matrices) {
    const int64_t band = task_rows(matrix, pool.size());
    for (int64_t row = 0; row < matrix.rows(); row += band)
      tasks.push_back({&matrix, row, std::min(band, matrix.rows() - row), bytes + row * matrix.row_bytes()});
    bytes += matrix.bytes();
  }
  if (tasks.empty()) return {};
  const auto file = std::make_shared<ScratchFile>(bytes, "the converted weights that memory has no room for");
  std::vector<std::vector<std::byte>> scratch(pool.size());
  pool.run(static_cast<int>(tasks.size()), [&](int index, int worker) {
    const auto [matrix, first_row, rows, offset] = tasks[index];
    file->write(offset,
                Matrix::Source::read_rows(*matrix, first_row, rows, scratch[worker], FileAccess::copied));
  });
  const std::shared_ptr<const MappedFile> mapped(file, &file->finish());
  std::vector<Matrix> plain;
  for (std::span<const std::byte> left = mapped->bytes(); const Matrix& matrix : matrices) {
    plain.emplace_back(matrix.type(), matrix.rows(), matrix.columns(), left.first(matrix.bytes()), mapped);
    left = left.subspan(matrix.bytes());
  }
  return plain;
}

}  // namespace isotone::cpu
