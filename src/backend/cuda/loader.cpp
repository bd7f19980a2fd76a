#include "backend/cuda/loader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

constexpr std::string_view kLoadingPurpose = "loading the weights";

uint8_t* advance(uint8_t* address, int64_t bytes) { return address == nullptr ? nullptr : address + bytes; }

// Writes rows to every `ways`th row from `to`.
void interleave(std::span<const std::byte> rows, int64_t row_bytes, int ways, std::byte* to) {
  for (int64_t done = 0; done < std::ssize(rows); done += row_bytes)
    std::memcpy(to + done * ways, &rows[done], row_bytes);
}

}  // namespace

MatrixSource MatrixSource::of(const Program& program, WeightId even, WeightId odd) {
  MatrixSource source{.even = program.weights[even].matrix};
  if (odd != kNone) source.odd = program.weights[odd].matrix;
  return source;
}

MatrixSource MatrixSource::slice_rows(int64_t first, int64_t count) const {
  if (!odd) return {.even = even.slice_rows(first, count)};
  return {even.slice_rows(first / 2, count / 2), odd->slice_rows(first / 2, count / 2)};
}

PlacedMatrix PlacedMatrix::at(const MatrixForm& form, uint8_t* base) {
  return {form, base, advance(base, round_up(form.data_bytes(), kWeightAlignment))};
}

PlacedMatrix PlacedMatrix::slice_rows(int64_t first, int64_t count) const {
  const MatrixForm before = form.with_rows(first);
  return {form.with_rows(count), advance(data, before.data_bytes()), advance(scales, before.scale_bytes())};
}

PackedMatrix PlacedMatrix::packed() const {
  PackedMatrix matrix = form.packed();
  matrix.tiles = data;
  matrix.row_scales = reinterpret_cast<float*>(scales);
  return matrix;
}

StoredMatrix PlacedMatrix::stored() const {
  StoredMatrix matrix = form.stored();
  matrix.data = data;
  return matrix;
}

void copy_matrix(const PlacedMatrix& from, const PlacedMatrix& to, cudaStream_t stream) {
  check(cudaMemcpyAsync(to.data, from.data, to.form.data_bytes(), cudaMemcpyDefault, stream));
  if (to.form.is_packed)
    check(cudaMemcpyAsync(to.scales, from.scales, to.form.scale_bytes(), cudaMemcpyDefault, stream));
}

Loader::Loader(Device& device, const Program& program, int threads)
    : device_(device),
      batch_bytes_(loading_batch_bytes(program)),
      pool_(std::make_unique<ThreadPool>(threads)),
      rows_(device, kLoadingPurpose),
      packed_(device, kLoadingPurpose) {}

void Loader::end_of_loading(bool direct_reads) {
  flush();
  device_.wait();
  pool_.reset();
  rows_.release();
  packed_.release();
  pinned_ = {};
  direct_reads_ = direct_reads;
}

MatrixReader& Loader::reader() {
  if (!reader_) reader_ = std::make_unique<MatrixReader>(MatrixReader::Options{.direct = direct_reads_});
  return *reader_;
}

void Loader::add(const MatrixSource& source, const PlacedMatrix& to, Target target) {
  const int64_t most_rows = piece_rows(source.even);
  for (int64_t first = 0; first < to.form.rows; first += most_rows) {
    const int64_t count = std::min(most_rows, to.form.rows - first);
    Piece piece{
        .source = source.slice_rows(first, count), .to = to.slice_rows(first, count), .target = target};
    const int64_t bytes = round_up(piece.bytes(), kWeightAlignment);
    if (queued_bytes_ + bytes > batch_bytes_) flush();
    piece.offset = std::exchange(queued_bytes_, queued_bytes_ + bytes);
    pieces_.push_back(std::move(piece));
  }
}

void Loader::flush() {
  if (pieces_.empty()) return;
  const std::vector<Piece> pieces = std::exchange(pieces_, {});
  const int64_t bytes = std::exchange(queued_bytes_, 0);
  turn_ ^= 1;
  check(cudaEventSynchronize(copied_[turn_].get()));
  pinned_[turn_].reserve(std::max(bytes, batch_bytes_));
  rows_.reserve(std::max(bytes, batch_bytes_));
  std::byte* batch = pinned_[turn_].data();
  pool_ ? read_mapped(pieces, batch) : read_copied(pieces, batch);
  check(cudaMemcpyAsync(rows_.data(), batch, bytes, cudaMemcpyHostToDevice, device_.stream()));
  check(cudaEventRecord(copied_[turn_].get(), device_.stream()));
  for (const Piece& piece : pieces) pack(piece);
}

void Loader::read_mapped(const std::vector<Piece>& pieces, std::byte* batch) {
  constexpr int64_t kTaskBytes = 256 << 10;
  struct Task {
    Matrix rows;
    int ways;
    std::byte* to;
  };
  std::vector<Task> tasks;
  for (const Piece& piece : pieces) {
    const auto& [even, odd] = piece.source;
    const int ways = piece.source.ways();
    // A transposed matrix is read at its best many rows at a time.
    const int64_t task_rows = std::max<int64_t>(kTaskBytes / even.row_bytes(), kPanelRows);
    for (int64_t first = 0; first < even.rows(); first += task_rows) {
      const int64_t count = std::min(task_rows, even.rows() - first);
      std::byte* to = batch + piece.offset + first * ways * even.row_bytes();
      tasks.push_back({even.slice_rows(first, count), ways, to});
      if (odd) tasks.push_back({odd->slice_rows(first, count), ways, to + even.row_bytes()});
    }
  }
  pool_->run(static_cast<int>(tasks.size()), [&](int index, int /*worker*/) {
    const Task& task = tasks[index];
    std::vector<std::byte> scratch;
    interleave(task.rows.read(0, task.rows.rows(), scratch), task.rows.row_bytes(), task.ways, task.to);
  });
  for (const Piece& piece : pieces) {
    const auto& [even, odd] = piece.source;
    even.release(0, even.rows());
    if (odd) odd->release(0, odd->rows());
  }
}

void Loader::read_copied(const std::vector<Piece>& pieces, std::byte* batch) {
  MatrixReader::Batch reads(reader());
  for (const Piece& piece : pieces) {
    const int ways = piece.source.ways();
    const int64_t row_bytes = piece.source.even.row_bytes();
    for (int way = 0; way < ways; ++way) {
      std::byte* to = batch + piece.offset + way * row_bytes;
      reads.read(way == 0 ? piece.source.even : *piece.source.odd,
                 [=](int64_t first, int64_t /*count*/, std::span<const std::byte> rows) {
                   interleave(rows, row_bytes, ways, to + first * ways * row_bytes);
                 });
    }
  }
  reads.wait();
}

void Loader::pack(const Piece& piece) {
  MatrixForm form = piece.to.form;
  form.is_packed = false;
  const PlacedMatrix rows = PlacedMatrix::at(form, rows_.data<uint8_t>() + piece.offset);
  if (!piece.to.form.is_packed) return copy_matrix(rows, piece.to, device_.stream());
  PlacedMatrix to = piece.to;
  if (piece.target == Target::pinned) {
    packed_.reserve(to.form.bytes());
    to = PlacedMatrix::at(to.form, packed_.data<uint8_t>());
  }
  const PackArguments arguments{.source = rows.stored(), .packed = to.packed()};
  const auto whole_bands = static_cast<int>(to.form.padded_rows());
  const int chunks = arguments.packed.tiles_per_panel * arguments.packed.tile_chunks;
  const Device::InTurn in_turn(device_);
  device_.launch(device_.kernels().scale_rows, {.grid = dim3(whole_bands), .block = dim3(32)}, arguments);
  device_.launch(device_.kernels().pack, {.grid = dim3(whole_bands / kPanelRows, chunks), .block = dim3(32)},
                 arguments);
  if (piece.target == Target::pinned) copy_matrix(to, piece.to, device_.stream());
}

}  // namespace isotone::cuda
