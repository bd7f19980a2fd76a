#include "backend/cpu/weights.h"

#include <algorithm>

#include "backend/cpu/panel_layout.h"
#include "base/arithmetic.h"
#include "base/overloaded.h"
#include "tensor/codec.h"

namespace isotone::cpu {
namespace {

// Large enough that threads seldom wait for the same huge page to be zeroed.
constexpr int64_t kPackTaskBytes = 4 << 20;
// Threads together keep about this much of the source resident.
constexpr int64_t kPackingBytes = 48 << 20;

enum class Use { lookup, product, vector };

std::vector<Use> find_uses(const Program& program) {
  std::vector<Use> uses(program.weights.size(), Use::lookup);
  for (const Operation& operation : program.operations) {
    const Action& action = operation.action;
    if (std::holds_alternative<Embed>(action)) continue;
    for (const WeightId weight : weights_of(action)) uses[weight] = Use::vector;
    std::visit(Overloaded{[&](const Matmul& op) { uses[op.weight] = Use::product; },
                          [&](const GatedMatmul& op) { uses[op.gate] = uses[op.up] = Use::product; },
                          [&](const Experts& op) {
                            for (const Expert& expert : op.experts)
                              uses[expert.gate] = uses[expert.up] = uses[expert.down] = Use::product;
                          },
                          [](const auto&) {}},
               action);
  }
  return uses;
}

bool lies_in_memory(const Matrix& matrix) {
  std::vector<std::byte> scratch;
  matrix.read(0, 1, scratch);
  return scratch.empty();
}

}  // namespace

Weights::Weights(const Program& program, ThreadPool& pool)
    : pool_(pool), entries_(program.weights.size()), workers_(pool.size()) {
  const std::vector<Use> uses = find_uses(program);
  int64_t bytes = 0;
  for (size_t i = 0; i < uses.size(); ++i) {
    const Matrix& matrix = program.weights[i].matrix;
    entries_[i].source = &matrix;
    if (uses[i] == Use::product) bytes = checked_add(bytes, PackedMatrix::size_of(matrix), "weights");
    if (uses[i] == Use::vector) entries_[i].floats = matrix.read_floats(0, matrix.rows());
  }
  memory_ = Pages(bytes, "the weights");

  std::vector<Entry*> now;
  std::byte* place = memory_.data();
  for (size_t i = 0; i < uses.size(); ++i) {
    if (uses[i] != Use::product) continue;
    Entry& entry = entries_[i];
    entry.packed = PackedMatrix(*entry.source, place);
    place += PackedMatrix::size_of(*entry.source);
    (lies_in_memory(*entry.source) ? waiting_ : now).push_back(&entry);
  }
  std::reverse(waiting_.begin(), waiting_.end());
  pack(now);
}

void Weights::pack_more() {
  if (waiting_.empty()) return;
  std::vector<Entry*> entries;
  for (size_t bytes = 0; 4 * bytes < memory_.size() && !waiting_.empty(); waiting_.pop_back()) {
    entries.push_back(waiting_.back());
    bytes += PackedMatrix::size_of(*waiting_.back()->source);
  }
  pack(entries);
  if (!waiting_.empty()) return;
  // A fault maps more than it asked for, so some pages came back after their release.
  for (const Entry& entry : entries_) entry.source->release(0, entry.source->rows());
}

void Weights::pack(const std::vector<Entry*>& entries) {
  struct Task {
    const Entry* entry;
    int first_row;
    int rows;
  };
  std::vector<Task> tasks;
  const int64_t task_bytes = std::min(kPackTaskBytes, kPackingBytes / pool_.size());
  for (const Entry* entry : entries) {
    const auto rows = static_cast<int>(entry->source->rows());
    const auto band =
        static_cast<int>(round_up<int64_t>(task_bytes / entry->source->row_bytes() + 1, kPanelRows));
    for (int row = 0; row < rows; row += band) tasks.push_back({entry, row, std::min(band, rows - row)});
  }
  pool_.run(static_cast<int>(tasks.size()), [&](int index, int worker) {
    const auto [entry, first_row, rows] = tasks[index];
    entry->packed.pack(*entry->source, first_row, rows, workers_[worker].converted);
    entry->source->release(first_row, rows);
  });
  for (Entry* entry : entries) entry->is_packed = true;
  for (WorkerMemory& worker : workers_) worker = {};
}

void Weights::multiply(const ProductKernel& kernel, WeightId weight, int first_row, int rows, Product job,
                       int worker) {
  const Entry& entry = entries_[weight];
  const auto run = job.tokens >= kTiledFromTokens ? kernel.tiled : kernel.streamed;
  job.blocks = entry.packed.blocks();
  if (entry.is_packed) {
    job.weights = entry.packed.panel(first_row);
    job.panels = round_up(rows, kChunk) / kPanelRows;
    return run(job);
  }
  WorkerMemory& memory = workers_[worker];
  job.panels = kChunk / kPanelRows;
  for (int done = 0; done < rows; done += kChunk, job.sums += kChunk) {
    const Matrix band = entry.source->slice_rows(first_row + done, std::min(kChunk, rows - done));
    memory.staging.resize(PackedMatrix::size_of(band));
    PackedMatrix(band, memory.staging.data()).pack(band, 0, static_cast<int>(band.rows()), memory.converted);
    job.weights = memory.staging.data();
    run(job);
  }
}

void Weights::read_row(WeightId weight, int row, float* values, int worker) {
  const Entry& entry = entries_[weight];
  if (entry.is_packed) return entry.packed.read_row(row, values);
  const Matrix& table = *entry.source;
  decode(table.type(), table.read(row, 1, workers_[worker].converted).data(),
         std::span(values, table.columns()));
}

}  // namespace isotone::cpu
