// Fetches matrices from their files on threads of its own, a piece at a time, so that the disk has several
// reads queued while the caller computes. Plain bytes of a file come by direct reads, which leave nothing
// in the page cache. Rows that are converted or rearranged come by ordinary reads. No read goes through the
// file's map, so a failed or short one is an Error.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "tensor/matrix.h"

namespace isotone {

// Safe from many threads.
class MatrixReader {
 public:
  struct Options {
    int threads = 8;
    int64_t piece_bytes = 1 << 20;  // a piece is larger only if kPieceRows rows are
    bool direct = true;             // false suits a file that the page cache can hold
  };

  // Every piece starts at a multiple of this many rows.
  static constexpr int64_t kPieceRows = 32;

  // Gets `rows` rows from the `first`, unaligned, on a reading thread. Pieces come in any order, and at once.
  using Consume = std::function<void(int64_t first, int64_t rows, std::span<const std::byte> bytes)>;

  // Reads that are waited for together. Dropping it cancels those that have not begun, and waits for the
  // rest.
  class Batch {
   public:
    explicit Batch(MatrixReader& reader) : reader_(reader) {}
    ~Batch() { cancel(); }
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;

    // Queues the whole matrix, behind every earlier read of any batch. Slice it for some rows.
    void read(const Matrix& matrix, Consume consume);
    // The same, to `to`, which has room for matrix.bytes().
    void read_into(const Matrix& matrix, std::byte* to);

    // Whether wait() would return at once.
    bool is_done() const;
    // Throws the first failure of a read or of its consumer. Either way the batch is then empty.
    void wait();
    // Empties the batch. False if any of it was left unread, or failed.
    bool cancel();

   private:
    friend class MatrixReader;

    MatrixReader& reader_;
    int unfinished_ = 0;  // pieces
    std::exception_ptr error_;
  };

  MatrixReader();
  explicit MatrixReader(const Options& options);
  // Every batch must be gone.
  ~MatrixReader();

  // The most memory that the threads take to read this matrix, or others of its kind.
  static int64_t buffer_bytes(const Matrix& matrix, const Options& options);

 private:
  struct Request {
    Matrix matrix;
    Consume consume;
  };
  struct Piece {
    Batch* batch = nullptr;
    std::shared_ptr<const Request> request;
    int64_t first = 0;
    int64_t rows = 0;
  };

  void serve();
  void stop();

  Options options_;
  mutable std::mutex mutex_;  // guards the members below, and every batch
  std::condition_variable queued_;
  std::condition_variable finished_;
  std::deque<Piece> pieces_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace isotone
