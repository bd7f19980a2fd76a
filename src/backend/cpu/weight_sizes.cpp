#include "backend/cpu/weight_sizes.h"

#include <algorithm>

#include "backend/cpu/kernel_set.h"
#include "backend/cpu/packed_matrix.h"
#include "backend/cpu/weight_stream.h"
#include "base/arithmetic.h"
#include "base/overloaded.h"
#include "tensor/matrix_reader.h"
#include "tensor/matrix_source.h"

namespace isotone::cpu {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
// Large enough that threads seldom wait for the same huge page to be zeroed.
constexpr int64_t kPackTaskBytes = 4 * kMebibyte;
// Threads together keep about this much of the source resident.
constexpr int64_t kPackingBytes = 48 * kMebibyte;
// Both ends of a task may lie in large folios of the page cache. The tasks of many threads share them.
constexpr int64_t kFolioBytes = 4 * kMebibyte;
constexpr int kMostFolioTasks = 8;
constexpr int64_t kBytesForEachExpert = 256;

// A conversion holds its source's rows as well, which may be f32, twice as many, and copied once more.
int64_t working_row_bytes(const Matrix& matrix) {
  return matrix.row_bytes() + (is_plain(matrix) ? 0 : 3 * byte_size(DType::f32, matrix.columns()));
}

int64_t chunk_bytes(const Matrix& matrix) {
  return PackedMatrix::size_of(matrix) / divide_up<int64_t>(matrix.rows(), kChunk);
}

// Enough for every thread to have several bands.
int64_t window_bytes(int threads) { return std::clamp<int64_t>(threads, 4, 16) * kMebibyte; }

void add_experts(const Program& program, Footprint& footprint) {
  int64_t buffers = 0;
  for (const Operation& operation : program.operations) {
    const auto* layer = std::get_if<Experts>(&operation.action);
    if (layer == nullptr) continue;
    int64_t bytes = 0;
    for (const WeightId weight : {layer->experts[0].gate, layer->experts[0].up, layer->experts[0].down}) {
      bytes += PackedMatrix::size_of(program.weights[weight].matrix);
      buffers = std::max(buffers, MatrixReader::buffer_bytes(program.weights[weight].matrix, {}));
    }
    footprint.experts += bytes * std::ssize(layer->experts);
    footprint.largest_expert = std::max(footprint.largest_expert, bytes);
    footprint.streaming += kBytesForEachExpert * std::ssize(layer->experts);
  }
  footprint.streaming += buffers;
}

}  // namespace

std::vector<WeightUse> find_uses(const Program& program) {
  std::vector<WeightUse> uses(program.weights.size(), WeightUse::gathered);
  const auto product = [&](WeightId weight) {
    const Role role = program.weights[weight].role;
    uses[weight] = role == Role::head || role == Role::embedding ? WeightUse::head : WeightUse::matrix;
  };
  for (const Operation& operation : program.operations) {
    const Action& action = operation.action;
    if (const auto* embed = std::get_if<Embed>(&action)) {
      if (uses[embed->table] == WeightUse::gathered &&
          Matrix::Source::is_scattered(program.weights[embed->table].matrix)) {
        uses[embed->table] = WeightUse::embedding;
      }
      continue;
    }
    for (const WeightId weight : weights_of(action)) uses[weight] = WeightUse::vector;
    std::visit(Overloaded{[&](const Matmul& op) { product(op.weight); },
                          [&](const GatedMatmul& op) { uses[op.gate] = uses[op.up] = WeightUse::matrix; },
                          [&](const Experts& op) {
                            for (const Expert& expert : op.experts)
                              uses[expert.gate] = uses[expert.up] = uses[expert.down] = WeightUse::expert;
                          },
                          [](const auto&) {}},
               action);
  }
  return uses;
}

bool is_plain(const Matrix& matrix) { return Matrix::Source::locate_rows(matrix, 0, 1).has_value(); }

std::vector<bool> choose_resident(const Program& program, const std::vector<WeightUse>& uses,
                                  const Placement& placement) {
  std::vector<bool> resident(uses.size());
  std::vector<std::pair<size_t, int64_t>> matrices;
  int64_t total = 0;
  for (size_t i = 0; i < uses.size(); ++i) {
    resident[i] = (uses[i] == WeightUse::embedding && placement.embedding_resident) ||
                  (uses[i] == WeightUse::head && placement.head_resident) ||
                  (uses[i] == WeightUse::expert && placement.expert_bytes == Placement::kAll);
    if (uses[i] != WeightUse::matrix) continue;
    matrices.emplace_back(i, PackedMatrix::size_of(program.weights[i].matrix));
    total += matrices.back().second;
  }
  int64_t left = placement.matrix_bytes;
  const double share = static_cast<double>(left) / static_cast<double>(std::max<int64_t>(total, 1));
  double credit = 0;
  for (const bool fills_up : {false, true}) {
    for (const auto& [index, bytes] : matrices) {
      credit += share * static_cast<double>(bytes);
      if (resident[index] || bytes > left || (!fills_up && static_cast<double>(bytes) > credit)) continue;
      resident[index] = true;
      credit -= static_cast<double>(bytes);
      left -= bytes;
    }
  }
  return resident;
}

int task_rows(const Matrix& matrix, int threads) {
  const int64_t bytes = std::min(kPackTaskBytes, kPackingBytes / threads);
  return static_cast<int>(std::max<int64_t>(1, bytes / (kChunk * working_row_bytes(matrix))) * kChunk);
}

int window_rows(const Matrix& matrix, WeightUse use, int matrices, const ExecutorOptions& options) {
  const int asked = use == WeightUse::head ? options.placement.head_chunk_rows : 0;
  const int64_t chunks = asked > 0 ? divide_up<int64_t>(asked, kChunk)
                                   : window_bytes(options.threads) / (matrices * chunk_bytes(matrix));
  return static_cast<int>(std::clamp<int64_t>(chunks, 1, divide_up<int64_t>(matrix.rows(), kChunk)) * kChunk);
}

WeightFootprint weight_footprint(const Program& program, const ExecutorOptions& options) {
  const std::vector<WeightUse> uses = find_uses(program);
  const int threads = options.threads;
  Footprint footprint;
  int64_t task = 0;
  int64_t staging = 0;
  int64_t window = 0;
  int64_t buffers = 0;
  int64_t working = 0;  // of all matrices
  for (size_t i = 0; i < uses.size(); ++i) {
    const Matrix& matrix = program.weights[i].matrix;
    if (uses[i] == WeightUse::vector)
      footprint.fixed += byte_size(DType::f32, matrix.rows() * matrix.columns());
    if (uses[i] == WeightUse::vector || uses[i] == WeightUse::gathered) continue;
    const int64_t row_bytes = working_row_bytes(matrix);
    working += matrix.rows() * row_bytes;
    task = std::max(task, std::min<int64_t>(task_rows(matrix, threads), matrix.rows()) * row_bytes);
    staging = std::max(staging, 2 * chunk_bytes(matrix));
    if (uses[i] == WeightUse::expert) continue;
    int64_t& total = uses[i] == WeightUse::head        ? footprint.head
                     : uses[i] == WeightUse::embedding ? footprint.embedding
                                                       : footprint.matrices;
    total = checked_add(total, PackedMatrix::size_of(matrix), "weights");
    for (int beside = 1; beside <= (uses[i] == WeightUse::matrix ? 2 : 1); ++beside) {
      const int64_t chunks = window_rows(matrix, uses[i], beside, options) / kChunk;
      window = std::max(window, beside * chunks * chunk_bytes(matrix));
    }
    buffers = std::max(buffers, MatrixReader::buffer_bytes(matrix, {}));
  }
  add_experts(program, footprint);
  footprint.streaming += WeightStream::kSlots * window + buffers;
  const int64_t loading =
      std::min(working, threads * task + std::min(threads, kMostFolioTasks) * kFolioBytes);
  footprint.fixed += loading + threads * staging;
  return {footprint, loading};
}

}  // namespace isotone::cpu
