// The part of a sequence's cache that cannot be cut back at will: the blocks of its window layers,
// which it gives up as it goes, and its recurrent state. A snapshot keeps both for one earlier position.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cache/page_table.h"

namespace isotone {

struct StateShape {
  int window = 0;  // the widest that reads the window pool; 0 for no pool
  int window_blocks = 0;
  int slots = 0;  // of recurrent state; 0 for none
};

struct StatePools {
  StatePools(const StateShape& shape, int block_positions);

  int window;
  bool recurrent;
  PagePool window_blocks;
  PagePool slots;  // a slot is a page whose one block holds every position, so it too is copied on write
};

struct StateCopies {
  std::vector<BlockCopy> window_blocks;
  std::vector<BlockCopy> slots;
};

// Must not outlive its pools. For a model with neither kind of layer it holds nothing.
class SequenceState {
 public:
  SequenceState() = default;
  explicit SequenceState(StatePools& pools);

  // -1 for the blocks behind the window.
  std::span<const int32_t> window_blocks() const { return current_.window.blocks(); }
  int32_t slot() const { return current_.slot.blocks().empty() ? 0 : current_.slot.blocks()[0]; }

  // The latest position, up to `position`, from which a sequence could go on.
  int resumable(int position) const;
  // A state that stands at such a position, with the snapshot if that is no later.
  SequenceState share(int position) const;

  // Whether the pools have what make_writable() would take.
  bool has_room(int rows) const;
  int window_blocks_needed(int rows) const;
  // Readies the state for a step, and appends the copies that must be made before it.
  void make_writable(int rows, StateCopies& copies);
  // Records that step. If it reached `snapshot_at`, and can resume there, that becomes the snapshot.
  void advance(int rows, int snapshot_at);

  // Forgets all but the snapshot, as after a step that stopped halfway.
  void spoil();
  // False if there was none.
  bool drop_snapshot();

 private:
  struct Moment {
    int position = 0;
    PageTable window;
    PageTable slot;
  };

  Moment start() const;
  int resumable(const Moment& moment, int position) const;
  Moment share(const Moment& moment, int position) const;
  int first_seen(int position) const;

  StatePools* pools_ = nullptr;
  Moment current_;
  Moment snapshot_;  // at position 0 when there is none
};

}  // namespace isotone
