#include "backend/cpu/weights.h"

#include <algorithm>

#include "backend/cpu/panel_layout.h"
#include "backend/cpu/spill.h"
#include "backend/cpu/weight_stream.h"
#include "base/arithmetic.h"
#include "tensor/codec.h"
#include "tensor/matrix_source.h"

namespace isotone::cpu {
namespace {

bool keeps_all(const Placement& placement) {
  return placement.matrix_bytes == Placement::kAll && placement.expert_bytes == Placement::kAll &&
         placement.head_resident;
}

}  // namespace

Weights::Weights(const Program& program, ThreadPool& pool, const ExecutorOptions& options, bool dry)
    : pool_(pool), options_(options), entries_(program.weights.size()), workers_(pool.size()) {
  for (size_t i = 0; i < entries_.size(); ++i) entries_[i].source = program.weights[i].matrix;
  if (dry) {
    for (Entry& entry : entries_) entry.state = State::packed;
    return;
  }
  uses_ = find_uses(program);
  const std::vector<bool> resident = choose_resident(program, uses_, options.placement);
  int64_t bytes = 0;
  for (size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    if (resident[i]) bytes = checked_add(bytes, PackedMatrix::size_of(entry.source), "weights");
    // This opens the table's file, which may be gone by the first step.
    if (uses_[i] == WeightUse::gathered) read(entry, 0, 1, 0);
    if (uses_[i] != WeightUse::vector) continue;
    entry.floats = entry.source.read_floats(0, entry.source.rows());
    entry.source.release(0, entry.source.rows());
  }
  memory_ = Pages(bytes, "the weights");

  std::vector<Entry*> now;
  std::byte* place = memory_.data();
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (!resident[i]) continue;
    Entry& entry = entries_[i];
    entry.packed = PackedMatrix(entry.source, place);
    place += PackedMatrix::size_of(entry.source);
    // The map would bring in neighbours that have no room.
    if (keeps_all(options.placement) && !Matrix::Source::is_scattered(entry.source))
      entry.state = State::waiting;
    (entry.state == State::waiting && is_plain(entry.source) ? waiting_ : now).push_back(&entry);
  }
  std::reverse(waiting_.begin(), waiting_.end());
  pack(now);
  spill_absent();
}

Weights::~Weights() = default;

void Weights::spill_absent() {
  std::vector<Entry*> entries;
  std::vector<Matrix> sources;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const bool read_whole =
        uses_[i] == WeightUse::matrix || uses_[i] == WeightUse::head || uses_[i] == WeightUse::embedding;
    if (!read_whole || entries_[i].state != State::absent || is_plain(entries_[i].source)) continue;
    entries.push_back(&entries_[i]);
    sources.push_back(entries_[i].source);
  }
  const std::vector<Matrix> plain = spill(sources, pool_);
  for (size_t i = 0; i < plain.size(); ++i) entries[i]->source = plain[i];
}

void Weights::pack_more() {
  if (waiting_.empty()) return;
  std::vector<Entry*> entries;
  for (size_t bytes = 0; 4 * bytes < memory_.size() && !waiting_.empty(); waiting_.pop_back()) {
    entries.push_back(waiting_.back());
    bytes += PackedMatrix::size_of(waiting_.back()->source);
  }
  pack(entries);
  if (!waiting_.empty()) return;
  // A fault maps more than it asked for, so some pages came back after their release.
  for (const Entry& entry : entries_) entry.source.release(0, entry.source.rows());
}

void Weights::pack(const std::vector<Entry*>& entries) {
  struct Task {
    const Entry* entry;
    int first_row;
    int rows;
  };
  std::vector<Task> tasks;
  for (const Entry* entry : entries) {
    const auto rows = static_cast<int>(entry->source.rows());
    const int band = task_rows(entry->source, pool_.size());
    for (int row = 0; row < rows; row += band) tasks.push_back({entry, row, std::min(band, rows - row)});
  }
  pool_.run(static_cast<int>(tasks.size()), [&](int index, int worker) {
    const auto [entry, first_row, rows] = tasks[index];
    entry->packed.pack(read(*entry, first_row, rows, worker), first_row, rows);
    if (entry->state == State::waiting) entry->source.release(first_row, rows);
  });
  for (Entry* entry : entries) entry->state = State::packed;
  for (WorkerMemory& worker : workers_) worker = {};
}

std::span<const std::byte> Weights::read(const Entry& entry, int first_row, int rows, int worker) {
  return Matrix::Source::read_rows(entry.source, first_row, rows, workers_[worker].converted,
                                   entry.state == State::waiting ? FileAccess::mapped : FileAccess::copied);
}

void Weights::add_windows(WeightId weight, WeightId up, std::vector<Window>& windows) {
  std::vector<WeightId> absent;
  for (const WeightId id : {weight, up}) {
    if (id != kNone && entries_[id].state == State::absent) absent.push_back(id);
  }
  const Matrix& matrix = entries_[weight].source;
  const auto rows = static_cast<int>(matrix.rows());
  const bool reads_ahead = !absent.empty() && options_.placement.direct_reads;
  const bool in_chunks = reads_ahead || (!absent.empty() && uses_[weight] == WeightUse::head);
  const int most = in_chunks ? window_rows(matrix, uses_[weight], std::ssize(absent), options_) : rows;
  if (reads_ahead && !stream_) stream_ = std::make_unique<WeightStream>();
  for (int row = 0; row < rows; row += most) {
    const int count = std::min(most, rows - row);
    Window window{.first_row = windows.empty() ? 0 : windows.back().first_row + windows.back().rows,
                  .rows = round_up(count, kChunk)};
    if (reads_ahead) {
      window.streamed = static_cast<int>(streamed_.size());
      std::vector<Piece>& pieces = streamed_.emplace_back();
      std::vector<Matrix> slices;
      for (const WeightId id : absent) {
        slices.push_back(entries_[id].source.slice_rows(row, count));
        pieces.push_back({id, row, slices.back()});
      }
      stream_->add(std::move(slices));
    }
    if (!in_chunks && !windows.empty() && windows.back().streamed == kNone) {
      windows.back().rows += window.rows;
    } else {
      windows.push_back(window);
    }
  }
}

void Weights::open(const Window& window) {
  if (window.streamed == kNone) return;
  std::byte* place = stream_->open(window.streamed);
  for (const Piece& piece : streamed_[window.streamed]) {
    Entry& entry = entries_[piece.weight];
    entry.state = State::windowed;
    entry.packed = PackedMatrix(piece.rows, place);
    entry.first_packed_row = piece.first_row;
    place += PackedMatrix::size_of(piece.rows);
  }
}

void Weights::multiply(const ProductKernel& kernel, WeightId weight, int first_row, int rows, Product job,
                       int worker) {
  const Entry& entry = entries_[weight];
  if (entry.state == State::packed || entry.state == State::windowed) {
    job.blocks = entry.packed.blocks();
    job.weights = entry.packed.panel(first_row - entry.first_packed_row);
    job.panels = round_up(rows, kChunk) / kPanelRows;
    return kernel.multiply(job);
  }
  std::vector<std::byte>& staging = workers_[worker].staging;
  const Matrix chunk = entry.source.slice_rows(0, 1);
  if (std::ssize(staging) < PackedMatrix::size_of(chunk)) staging.resize(PackedMatrix::size_of(chunk));
  const PackedMatrix staged(chunk, staging.data());
  job.blocks = staged.blocks();
  job.weights = staging.data();
  job.panels = kChunk / kPanelRows;
  for (int done = 0; done < rows; done += kChunk, job.sums += kChunk) {
    const int count = std::min(kChunk, rows - done);
    staged.pack(read(entry, first_row + done, count, worker), 0, count);
    kernel.multiply(job);
  }
}

void Weights::read_row(WeightId weight, int row, float* values, int worker) {
  const Entry& entry = entries_[weight];
  if (entry.state == State::packed) return entry.packed.read_row(row, values);
  decode(entry.source.type(), read(entry, row, 1, worker).data(), std::span(values, entry.source.columns()));
}

}  // namespace isotone::cpu
