// The part of a sequence's cache that cannot be cut back at will: the blocks of its window layers,
// which it gives up as it goes, and its recurrent state. A snapshot keeps both for an earlier position.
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

  bool any() const { return window > 0 || slots > 0; }
  // The earliest position that a row at `position` reads from the window pool.
  int first_seen(int position) const { return position < window ? 0 : position - window + 1; }
};

struct StatePools {
  StatePools(const StateShape& state_shape, int block_positions);

  StateShape shape;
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

  int position() const { return current_.position; }
  // -1 for the blocks behind the window.
  std::span<const int32_t> window_blocks() const { return current_.window.blocks(); }
  int32_t slot() const { return current_.slot.blocks().empty() ? 0 : current_.slot.blocks()[0]; }

  // The latest position, up to `position`, from which a sequence could go on.
  int resumable(int position) const;
  // A state that stands at such a position, with the snapshots that are no later.
  SequenceState share(int position) const;

  // Each snapshot, and then the present, as a state of its own. None is at position 0.
  std::vector<SequenceState> moments() const;

  // Whether the pools have what make_writable() would take.
  bool has_room(int rows) const;
  int window_blocks_needed(int rows) const;
  // Readies the state for a step, and appends the copies that must be made before it.
  void make_writable(int rows, StateCopies& copies);
  // The same two for a step of one row and then so many drafted ones, of which advance() may keep any start.
  bool has_draft_room(int drafted) const;
  void make_draft_writable(int drafted, StateCopies& copies);
  // For that step's StepSequence::saved_states.
  std::span<const int32_t> saved_slots() const { return saved_slots_; }
  // Records that step, and takes a snapshot at each of the rising positions `snapshot_at` that it
  // reached and can resume from.
  void advance(int rows, std::span<const int> snapshot_at);
  // Takes one of the present.
  void take_snapshot();
  // Puts a new state at `position`, with blocks and a slot of its own for the caller to fill. False,
  // with nothing changed, if the pools lack them.
  bool claim(int position);

  // Forgets all but the snapshots, as after a step that stopped halfway.
  void spoil();
  int snapshots() const { return static_cast<int>(snapshots_.size()); }
  // There must be one. The first and the last, which other prompts are likeliest to need, go last.
  void drop_snapshot();

 private:
  struct Moment {
    int position = 0;
    PageTable window;
    PageTable slot;
  };

  Moment start() const;
  int resumable(const Moment& moment, int position) const;
  Moment share(const Moment& moment, int position) const;

  StatePools* pools_ = nullptr;
  Moment current_;
  std::vector<Moment> snapshots_;  // earliest first
  std::vector<PageTable> saved_;   // a slot for the state before each drafted row
  std::vector<int32_t> saved_slots_;
};

}  // namespace isotone
