// One request as the scheduler sees it: its tokens, and how many of them the cache holds.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cache/prefix_cache.h"
#include "program/low_rank.h"

namespace isotone {

// Its owner sets the first five members, and may append tokens between steps.
struct Sequence {
  std::vector<int32_t> tokens;
  int first_output = 0;  // logits are wanted from this position on; it advances as they are given
  bool reuse_prefix = true;
  std::vector<int> snapshot_at;  // rising positions to which a rewind, or another prompt, may return
  AdapterStack adapters;

  int computed = 0;  // positions that the cache holds
  int reused = -1;   // positions found in the cache when it first ran
  PageTable table;
  SequenceState state;

  // The scheduler's own.
  bool running = false;
  int share = 0;                     // the most rows it may have in the step being planned
  int alone_until = 0;               // it has its steps to itself until it has computed so many
  const Sequence* leader = nullptr;  // one that is computing the start of this one
  int follows_until = 0;

  int length() const { return static_cast<int>(tokens.size()); }
  bool is_decoding() const { return length() - computed == 1 && computed > 0 && first_output <= computed; }
  // The tokens that the cache may supply. A position whose logits are wanted must run.
  std::span<const int32_t> reusable() const;

  // Records that the cache holds so many more positions.
  void advance(int rows);
  // Keeps as much of the first `position` positions as the state allows.
  void fall_back(int position);
  // Forgets every token from `position` on. Its state may have to go further back, and catch up.
  void rewind(int position);
  void want_snapshot(int position);
};

// The places in a prompt that other prompts are likeliest to leave it at. `message_ends` is rising.
std::vector<int> choose_snapshots(int length, std::span<const int> message_ends);

}  // namespace isotone
