// Reading a prefix from disk into the prefix cache, a batch at a time, while other requests go on.
#include <algorithm>
#include <utility>

#include "base/stopwatch.h"
#include "engine/disk/disk_cache.h"

namespace isotone {

void DiskCache::restore(std::span<const int32_t> tokens, const std::string& variant,
                        const std::function<bool()>& wanted) {
  const PieceKeys keys(root_, variant, tokens);
  std::vector<std::byte> buffer;
  int target = choose_target(keys, static_cast<int>(tokens.size()));
  for (int reached = 0; target > 0 && wanted();) {
    const std::lock_guard turn(restoring_);
    try {
      reached = restore_batch(keys, target, reached, buffer);
    } catch (const std::exception& error) {
      return note_fault(error.what());
    }
  }
}

DiskCache::Held DiskCache::look(const PieceKeys& keys, int end) {
  Held held;
  host_.at_once([&] {
    const Prefix prefix = host_.scheduler.find(keys.tokens().first(end), keys.variant());
    held = {.known = prefix.known, .resumable = prefix.resumable};
  });
  return held;
}

// The latest position, up to `limit`, that the disk can add enough for. 0 if none is worth it.
int DiskCache::choose_target(const PieceKeys& keys, int limit) {
  const Held held = look(keys, limit);
  const auto has = [&](const Piece& piece) { return folder_.has(keys(piece), bytes_of(piece)); };
  int whole = held.known / kBlockPositions * kBlockPositions;
  while (whole + kBlockPositions <= limit && has({.end = whole + kBlockPositions})) whole += kBlockPositions;
  for (int end = std::min(limit, whole + kBlockPositions - 1); end >= held.resumable + kLeastPositions;
       --end) {
    const std::vector<Piece> state = state_pieces(shape_, end);
    if (std::all_of(state.rbegin(), state.rend(), has) && (end <= held.known || has({.end = end})))
      return end;
  }
  return 0;
}

// Returns how many positions memory now holds, as the last call did in `reached`. Lowers `target` if an entry
// is damaged, and to 0 when there is no more to do.
int DiskCache::restore_batch(const PieceKeys& keys, int& target, int reached,
                             std::vector<std::byte>& buffer) {
  const Held held = look(keys, target);
  // Either another caller has finished the job, or running requests need the pages.
  if (held.resumable == target || held.known < reached) return target = 0;
  const int begin = held.known == target ? target : held.known / kBlockPositions * kBlockPositions;
  const int64_t left = bytes_of(block_pieces(begin, target)) + bytes_of(state_pieces(shape_, target));
  if (!rates_.favours_reading(left, held.resumable, target)) return target = 0;
  const int64_t blocks = std::max<int64_t>(1, kDiskBatchBytes / std::max<int64_t>(1, part_bytes_[0]));
  const auto end = static_cast<int>(std::min<int64_t>(target, begin + blocks * kBlockPositions));
  const bool last = end == target;
  std::vector<Piece> pieces = block_pieces(begin, end);
  if (last) {
    const std::vector<Piece> state = state_pieces(shape_, end);
    pieces.insert(pieces.end(), state.begin(), state.end());
  }
  const std::vector<std::span<std::byte>> contents = lay_out(pieces, buffer);
  const Stopwatch reading;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (folder_.read(keys(pieces[i]), contents[i])) continue;
    target = choose_target(keys, pieces[i].end - 1);
    return 0;
  }
  bool installed = false;
  // The wait for a running step is left out, since a prompt that is computed waits too.
  const double read_ms = reading.ms();
  host_.between_steps([&] {
    const Stopwatch copying;
    installed = install(keys, begin, end, last, pieces, contents);
    if (installed) rates_.note_read(bytes_of(pieces), read_ms + copying.ms());
  });
  if (last || !installed) target = 0;
  return end;
}

// The pieces continue the first `begin` tokens, which memory must still hold, as far as `end`.
bool DiskCache::install(const PieceKeys& keys, int begin, int end, bool with_state,
                        std::span<const Piece> pieces, std::span<const std::span<std::byte>> contents) {
  Scheduler& scheduler = host_.scheduler;
  Prefix prefix = scheduler.find(keys.tokens().first(begin), keys.variant());
  prefix.state = {};
  std::vector<BlockCopy> copies;
  if (prefix.known < begin || (begin < end && !scheduler.claim_pages(prefix.table, begin, end, copies)) ||
      (with_state && !scheduler.claim_state(prefix.state, end)))
    return false;
  for (const BlockCopy& copy : copies) host_.executor.copy_block(copy.from, copy.to);
  for (size_t i = 0; i < pieces.size(); ++i)
    host_.executor.import_part(pieces[i].part, pieces[i].place(prefix.table, prefix.state), contents[i]);
  scheduler.keep(keys.tokens().first(end), std::move(prefix.table), std::move(prefix.state), keys.variant());
  return true;
}

}  // namespace isotone
