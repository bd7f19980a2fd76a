// Opening the disk cache and writing to it. restore.cpp reads from it.
#include "engine/disk/disk_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace isotone {
namespace {

// A disk that falls further behind loses the oldest.
constexpr size_t kMostTasks = 256;

}  // namespace

DiskCache::DiskCache(const DiskOptions& options, Host host)
    : host_(std::move(host)),
      shape_(host_.scheduler.options().state),
      part_bytes_{host_.executor.part_bytes(CachePart::block),
                  host_.executor.part_bytes(CachePart::window_block),
                  host_.executor.part_bytes(CachePart::state)},
      path_(options.folder),
      folder_(options.folder, options.max_bytes),
      root_(key_of(fmt::format("{} {} {} {}", identify(options, folder_), host_.executor.kernel_set(),
                               shape_.window, fmt::join(part_bytes_, " ")))),
      rates_(options.read_ms_per_byte),
      rate_key_(key_of("prefill rate " + root_)) {
  try {
    make_private_folder(path_);
  } catch (const Error& error) {
    note_fault(error.what());
  }
  if (folder_.read(rate_key_, std::as_writable_bytes(std::span(&written_rate_, 1))))
    rates_.set_prefill(written_rate_);
  report();
  writer_ = std::thread(&DiskCache::write_tasks, this);
}

DiskCache::~DiskCache() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  queued_.notify_one();
  writer_.join();
  try {
    report();
  } catch (...) {
    // No call is left for the callback's exception to reach.
  }
}

void DiskCache::report() {
  std::unique_lock lock(mutex_);
  const std::string warning = std::exchange(warning_, {});
  lock.unlock();
  if (!warning.empty()) host_.warn(warning);
}

void DiskCache::note_fault(std::string_view cause) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(faulted_, true)) warning_ = fmt::format("cannot keep prefixes in {}: {}", path_, cause);
}

int64_t DiskCache::bytes_of(std::span<const Piece> pieces) const {
  int64_t total = 0;
  for (const Piece& piece : pieces) total += bytes_of(piece);
  return total;
}

std::vector<std::span<std::byte>> DiskCache::lay_out(std::span<const Piece> pieces,
                                                     std::vector<std::byte>& buffer) const {
  const size_t total = bytes_of(pieces);
  if (buffer.size() < total) buffer = std::vector<std::byte>(total);
  std::vector<std::span<std::byte>> places;
  std::span<std::byte> left = buffer;
  for (const Piece& piece : pieces) {
    places.push_back(left.first(bytes_of(piece)));
    left = left.subspan(bytes_of(piece));
  }
  return places;
}

void DiskCache::save(const Sequence& sequence, int since, bool ended) {
  if (sequence.computed < kLeastPositions) return;
  Task task{.tokens = {sequence.tokens.begin(), sequence.tokens.begin() + sequence.computed},
            .variant = sequence.adapters.key,
            .fresh = std::max(since, sequence.reused)};
  // Without state, a sequence can resume at any whole block, so only the last snapshot adds much.
  for (const int stop : sequence.snapshot_at) {
    const bool useful = shape_.any() || stop == sequence.snapshot_at.back();
    if (useful && stop >= kLeastPositions && stop <= sequence.computed) task.stops.push_back(stop);
  }
  if (ended) task.stops.push_back(sequence.computed);
  const std::lock_guard lock(mutex_);
  if (tasks_.size() == kMostTasks) tasks_.pop_front();
  tasks_.push_back(std::move(task));
  queued_.notify_one();
}

void DiskCache::write_tasks() {
  const auto noting_faults = [this](const Work& work) {
    try {
      work();
    } catch (const std::exception& error) {
      note_fault(error.what());
    }
  };
  noting_faults([this] { folder_.trim(0); });
  for (;;) {
    std::unique_lock lock(mutex_);
    queued_.wait(lock, [this] { return closing_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    noting_faults([&] { write(task); });
    noting_faults([this] { write_prefill_rate(); });
  }
}

void DiskCache::write_prefill_rate() {
  const PrefillRate rate = rates_.prefill();
  if (std::exchange(written_rate_, rate).ms_per_token != rate.ms_per_token)
    folder_.write(rate_key_, std::as_bytes(std::span(&rate, 1)), file_time_now());
}

// In order of position, so that whatever part gets written is of use.
void DiskCache::write(const Task& task) {
  Writing writing{.keys = PieceKeys(root_, task.variant, task.tokens),
                  .fresh = task.fresh,
                  .time = file_time_now(),
                  .bytes_left = folder_.sure_bytes()};
  int done = 0;
  const auto write_blocks = [&](int position) {
    const int begin = std::exchange(done, position / kBlockPositions * kBlockPositions);
    return write_pieces(writing, position, block_pieces(begin, done));
  };
  for (const int stop : task.stops) {
    if (!write_blocks(stop)) return;
    std::vector<Piece> pieces = state_pieces(shape_, stop);
    if (stop > done) pieces.push_back({.end = stop});
    write_pieces(writing, stop, pieces);
  }
  write_blocks(static_cast<int>(task.tokens.size()));
}

// The pieces are those of the first `position` tokens. False if memory has lost one, or the folder is too
// small.
bool DiskCache::write_pieces(Writing& writing, int position, const std::vector<Piece>& pieces) {
  // The end of a prefix counts as older than its start, without which it is useless.
  const auto time_of = [&](const Piece& piece) { return writing.time - piece.end; };
  std::vector<Piece> missing;
  for (const Piece& piece : pieces) {
    writing.bytes_left -= EntryFolder::cost(bytes_of(piece));
    if (writing.bytes_left < 0) break;
    const std::string key = writing.keys(piece);
    const auto is_sound = [&] { return folder_.read(key, lay_out({&piece, 1}, writing.buffer)[0]); };
    if (folder_.has(key, bytes_of(piece)) && (piece.end <= writing.fresh || is_sound())) {
      folder_.set_time(key, time_of(piece));
    } else {
      missing.push_back(piece);
    }
  }
  const int64_t batch_size =
      std::max<int64_t>(1, kDiskBatchBytes / std::max({part_bytes_[0], part_bytes_[1], int64_t{1}}));
  for (std::span<const Piece> left = missing; !left.empty();) {
    const std::span<const Piece> batch = left.first(std::min(batch_size, std::ssize(left)));
    left = left.subspan(batch.size());
    const std::vector<std::span<std::byte>> contents = lay_out(batch, writing.buffer);
    size_t copied = 0;
    host_.between_steps([&] {
      const Prefix prefix =
          host_.scheduler.find(writing.keys.tokens().first(position), writing.keys.variant());
      for (const Piece& piece : batch) {
        if (piece.part == CachePart::block ? prefix.known < piece.end : prefix.resumable != position) return;
        host_.executor.export_part(piece.part, piece.place(prefix.table, prefix.state), contents[copied++]);
      }
    });
    for (size_t i = 0; i < copied; ++i) folder_.write(writing.keys(batch[i]), contents[i], time_of(batch[i]));
    if (copied < batch.size()) return false;
  }
  return writing.bytes_left >= 0;
}

}  // namespace isotone
