// Prefixes on disk, behind the prefix cache in memory. Callers read them into that cache before their
// request starts, and a thread of its own writes what they compute. It holds no page between steps: what
// has left memory before its turn comes is not written. No fault of the disk fails a request.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "cache/entry_folder.h"
#include "engine/disk/identity.h"
#include "engine/disk/pieces.h"
#include "engine/disk/rates.h"
#include "engine/warn.h"
#include "schedule/scheduler.h"

namespace isotone {

// Safe from many threads.
class DiskCache {
 public:
  using Work = std::function<void()>;

  // Each function runs its work under the engine's lock, and passes on what it throws.
  struct Host {
    Scheduler& scheduler;
    Executor& executor;
    std::function<void(const Work&)> at_once;
    std::function<void(const Work&)> between_steps;
    Warn warn;
  };

  // Throws if the model cannot be identified.
  DiskCache(const DiskOptions& options, Host host);
  // Finishes writing.
  ~DiskCache();
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;

  // Brings into memory the longest start of `tokens` that the disk has, if that is longer than what is
  // there and computing it would not be quicker. Asks `wanted`, with no lock held, before each batch.
  void restore(std::span<const int32_t> tokens, const std::string& variant,
               const std::function<bool()>& wanted);
  // Queues what the sequence has computed, to be resumed at its snapshots and, if it has `ended`, its end.
  // The last call for it, if any, was at position `since`.
  void save(const Sequence& sequence, int since, bool ended);
  // Tells it how long a prompt took from position `begin` to `end`.
  void note_prefill(int begin, int end, double ms) { rates_.note_prefill(begin, end, ms); }
  // Gives the one warning, if it is due, on this thread.
  void report();

  int64_t bytes() const { return folder_.bytes(); }

 private:
  struct Held {
    int known = 0;
    int resumable = 0;
  };
  struct Task {
    std::vector<int32_t> tokens;
    std::string variant;
    std::vector<int> stops;  // rising
    int fresh = 0;           // what lies beyond was computed, so the disk may have failed to give it
  };
  struct Writing {
    PieceKeys keys;
    int fresh = 0;
    int64_t time = 0;
    int64_t bytes_left = 0;
    std::vector<std::byte> buffer;
  };

  int64_t bytes_of(const Piece& piece) const { return part_bytes_[static_cast<size_t>(piece.part)]; }
  int64_t bytes_of(std::span<const Piece> pieces) const;
  // Gives each piece its place in `buffer`.
  std::vector<std::span<std::byte>> lay_out(std::span<const Piece> pieces,
                                            std::vector<std::byte>& buffer) const;
  void note_fault(std::string_view cause);

  Held look(const PieceKeys& keys, int end);
  int choose_target(const PieceKeys& keys, int limit);
  int restore_batch(const PieceKeys& keys, int& target, int reached, std::vector<std::byte>& buffer);
  bool install(const PieceKeys& keys, int begin, int end, bool with_state, std::span<const Piece> pieces,
               std::span<const std::span<std::byte>> contents);

  void write_tasks();
  void write_prefill_rate();
  void write(const Task& task);
  bool write_pieces(Writing& writing, int position, const std::vector<Piece>& pieces);

  // Fewer positions than this are not worth a file, or reading one.
  static constexpr int kLeastPositions = 32;

  Host host_;
  StateShape shape_;
  std::array<int64_t, 3> part_bytes_;
  std::string path_;
  EntryFolder folder_;
  std::string root_;
  Rates rates_;
  std::string rate_key_;
  PrefillRate written_rate_;  // the writer's own
  std::mutex restoring_;      // callers with one prefix take turns to read the next batch of it

  std::mutex mutex_;  // for the next five
  std::condition_variable queued_;
  std::deque<Task> tasks_;
  bool closing_ = false;
  bool faulted_ = false;
  std::string warning_;
  std::thread writer_;
};

}  // namespace isotone
