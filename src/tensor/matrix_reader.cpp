#include "tensor/matrix_reader.h"

#include <algorithm>
#include <cstring>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "system/mapped_file.h"
#include "tensor/matrix_source.h"

namespace isotone {
namespace {

constexpr int64_t kAlignment = MappedFile::kDirectAlignment;
// For aligning the buffer, and both ends of a read.
constexpr int64_t kSlackBytes = 3 * kAlignment;
constexpr int64_t kStackBytes = 64 << 10;

// A conversion holds its source's rows as well, which may be f32, twice as many, and copied once more.
int64_t working_row_bytes(const Matrix& matrix) {
  if (Matrix::Source::locate_rows(matrix, 0, std::min<int64_t>(matrix.rows(), 1))) return matrix.row_bytes();
  return matrix.row_bytes() + 3 * byte_size(DType::f32, matrix.columns());
}

// Pieces are of equal size, so that a matrix's reads end together.
int64_t piece_rows(const Matrix& matrix, const MatrixReader::Options& options) {
  constexpr int64_t kUnit = MatrixReader::kPieceRows;
  const int64_t units = std::max<int64_t>(divide_up(matrix.rows(), kUnit), 1);
  const int64_t unit_bytes = std::max<int64_t>(kUnit * working_row_bytes(matrix), 1);
  const int64_t most_units = std::max<int64_t>(options.piece_bytes / unit_bytes, 1);
  return kUnit * divide_up(units, divide_up(units, most_units));
}

std::span<const std::byte> fetch(const Matrix& matrix, int64_t first, int64_t rows, bool direct,
                                 std::vector<std::byte>& buffer) {
  const auto place = direct ? Matrix::Source::locate_rows(matrix, first, rows) : std::nullopt;
  const size_t size = rows * matrix.row_bytes() + kSlackBytes;
  if (buffer.capacity() < size) {
    buffer = std::vector<std::byte>();
    buffer.reserve(size);
  }
  if (!place) return Matrix::Source::read_rows(matrix, first, rows, buffer, FileAccess::copied);
  if (buffer.size() < size) buffer.resize(size);
  const auto address = reinterpret_cast<uintptr_t>(buffer.data());
  return place->file->read_direct(place->bytes, buffer.data() + (-address & (kAlignment - 1)));
}

}  // namespace

void MatrixReader::Batch::read(const Matrix& matrix, Consume consume) {
  const auto request = std::make_shared<const Request>(Request{matrix, std::move(consume)});
  const int64_t rows = piece_rows(matrix, reader_.options_);
  for (int64_t first = 0; first < matrix.rows(); first += rows) {
    {
      const std::lock_guard lock(reader_.mutex_);
      reader_.pieces_.push_back({this, request, first, std::min(rows, matrix.rows() - first)});
      ++unfinished_;
    }
    reader_.queued_.notify_one();
  }
}

void MatrixReader::Batch::read_into(const Matrix& matrix, std::byte* to) {
  read(matrix,
       [to, row_bytes = matrix.row_bytes()](int64_t first, int64_t, std::span<const std::byte> bytes) {
         std::memcpy(to + first * row_bytes, bytes.data(), bytes.size());
       });
}

bool MatrixReader::Batch::is_done() const {
  const std::lock_guard lock(reader_.mutex_);
  return unfinished_ == 0;
}

void MatrixReader::Batch::wait() {
  std::unique_lock lock(reader_.mutex_);
  reader_.finished_.wait(lock, [this] { return unfinished_ == 0; });
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

bool MatrixReader::Batch::cancel() {
  std::unique_lock lock(reader_.mutex_);
  size_t dropped = 0;
  if (unfinished_ > 0)
    dropped = std::erase_if(reader_.pieces_, [this](const Piece& piece) { return piece.batch == this; });
  unfinished_ -= static_cast<int>(dropped);
  reader_.finished_.wait(lock, [this] { return unfinished_ == 0; });
  return !std::exchange(error_, nullptr) && dropped == 0;
}

MatrixReader::MatrixReader() : MatrixReader(Options()) {}

MatrixReader::MatrixReader(const Options& options) : options_(options) {
  try {
    for (int i = 0; i < options.threads; ++i) threads_.emplace_back([this] { serve(); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads to read weights: {}", options.threads, error.what());
  }
}

MatrixReader::~MatrixReader() { stop(); }

int64_t MatrixReader::buffer_bytes(const Matrix& matrix, const Options& options) {
  const int64_t piece = std::min(piece_rows(matrix, options), matrix.rows()) * working_row_bytes(matrix);
  return options.threads * (piece + kSlackBytes + kStackBytes);
}

void MatrixReader::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  queued_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void MatrixReader::serve() {
  std::vector<std::byte> buffer;
  std::unique_lock lock(mutex_);
  for (;;) {
    queued_.wait(lock, [this] { return stopping_ || !pieces_.empty(); });
    if (stopping_) return;
    Piece piece = std::move(pieces_.front());
    pieces_.pop_front();
    Batch& batch = *piece.batch;
    const bool wanted = !batch.error_;
    lock.unlock();
    std::exception_ptr error;
    try {
      const Request& request = *piece.request;
      if (wanted) {
        request.consume(piece.first, piece.rows,
                        fetch(request.matrix, piece.first, piece.rows, options_.direct, buffer));
      }
    } catch (...) {
      error = std::current_exception();
    }
    piece.request.reset();
    lock.lock();
    if (!batch.error_) batch.error_ = std::move(error);
    if (--batch.unfinished_ == 0) finished_.notify_all();
  }
}

}  // namespace isotone
