#include "backend/cpu/weights.h"

#include <algorithm>

#include "backend/cpu/panel_layout.h"
#include "base/arithmetic.h"
#include "base/overloaded.h"

namespace isotone::cpu {
namespace {

// Large enough that threads seldom wait for the same huge page to be zeroed.
constexpr int64_t kPackTaskBytes = 4 << 20;
// Threads together keep about this much of the source resident.
constexpr int64_t kPackingBytes = 48 << 20;

enum class Use { lookup, product, vector };

std::vector<Use> find_uses(const Program& program) {
  std::vector<Use> uses(program.weights.size(), Use::lookup);
  const auto mark = [&](WeightId weight, Use use) {
    if (weight != kNone) uses[weight] = use;
  };
  for (const Operation& operation : program.operations) {
    std::visit(Overloaded{[&](const Matmul& op) {
                            mark(op.weight, Use::product);
                            mark(op.bias, Use::vector);
                          },
                          [&](const GatedMatmul& op) {
                            mark(op.gate, Use::product);
                            mark(op.up, Use::product);
                          },
                          [&](const Norm& op) {
                            mark(op.scale, Use::vector);
                            mark(op.bias, Use::vector);
                          },
                          [](const auto&) {}},
               operation.action);
  }
  return uses;
}

struct PackTask {
  size_t weight;
  int first_row;
  int rows;
};

}  // namespace

Weights::Weights(const Program& program, ThreadPool& pool)
    : packed_(program.weights.size()), vectors_(program.weights.size()) {
  const std::vector<Use> uses = find_uses(program);
  std::vector<int64_t> offsets{0};
  for (size_t i = 0; i < uses.size(); ++i) {
    const Matrix& matrix = program.weights[i].matrix;
    offsets.push_back(
        checked_add(offsets.back(), uses[i] == Use::product ? PackedMatrix::size_of(matrix) : 0, "weights"));
    if (uses[i] != Use::vector) continue;
    vectors_[i] = matrix.read_floats(0, 1);
    matrix.release(0, 1);
  }
  memory_ = Pages(offsets.back(), "the weights");

  std::vector<PackTask> tasks;
  const int64_t task_bytes = std::min(kPackTaskBytes, kPackingBytes / pool.size());
  for (size_t i = 0; i < uses.size(); ++i) {
    if (uses[i] != Use::product) continue;
    const Matrix& matrix = program.weights[i].matrix;
    packed_[i] = PackedMatrix(matrix, memory_.data() + offsets[i]);
    const int rows = static_cast<int>(matrix.rows());
    const int band = static_cast<int>(round_up<int64_t>(task_bytes / matrix.row_bytes() + 1, kPanelRows));
    for (int row = 0; row < rows; row += band) tasks.push_back({i, row, std::min(band, rows - row)});
  }
  std::vector<std::vector<std::byte>> scratch(pool.size());
  pool.run(static_cast<int>(tasks.size()), [&](int index, int worker) {
    const PackTask& task = tasks[index];
    packed_[task.weight].pack(program.weights[task.weight].matrix, task.first_row, task.rows,
                              scratch[worker]);
  });
}

}  // namespace isotone::cpu
