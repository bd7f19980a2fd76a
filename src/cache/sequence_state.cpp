#include "cache/sequence_state.h"

#include <algorithm>

namespace isotone {
namespace {

constexpr int kEveryPosition = 1 << 29;

}  // namespace

StatePools::StatePools(const StateShape& shape, int block_positions)
    : window(shape.window),
      recurrent(shape.slots > 0),
      window_blocks({.pages = shape.window_blocks, .block_positions = block_positions}),
      slots({.pages = shape.slots, .block_positions = kEveryPosition}) {}

SequenceState::SequenceState(StatePools& pools) {
  if (pools.window == 0 && !pools.recurrent) return;
  pools_ = &pools;
  current_ = start();
}

int SequenceState::resumable(int position) const {
  if (pools_ == nullptr) return position;
  return std::max(resumable(current_, position), resumable(snapshot_, position));
}

SequenceState SequenceState::share(int position) const {
  if (pools_ == nullptr) return {};
  SequenceState copy(*pools_);
  copy.current_ = share(resumable(current_, position) == position ? current_ : snapshot_, position);
  if (snapshot_.position <= position) copy.snapshot_ = share(snapshot_, snapshot_.position);
  return copy;
}

bool SequenceState::has_room(int rows) const {
  if (pools_ == nullptr) return true;
  const auto fits = [&](const PageTable& table, const PagePool& pool) {
    return table.pages_needed(current_.position, current_.position + rows) <= pool.free_pages();
  };
  return (pools_->window == 0 || fits(current_.window, pools_->window_blocks)) &&
         (!pools_->recurrent || fits(current_.slot, pools_->slots));
}

int SequenceState::window_blocks_needed(int rows) const {
  if (pools_ == nullptr || pools_->window == 0) return 0;
  return current_.window.pages_needed(current_.position, current_.position + rows);
}

void SequenceState::make_writable(int rows, StateCopies& copies) {
  if (pools_ == nullptr) return;
  const int begin = current_.position;
  if (pools_->window > 0) current_.window.make_writable(begin, begin + rows, copies.window_blocks);
  if (pools_->recurrent) current_.slot.make_writable(begin, begin + rows, copies.slots);
}

void SequenceState::advance(int rows, int snapshot_at) {
  if (pools_ == nullptr) return;
  const bool was_before = current_.position < snapshot_at;
  current_.position += rows;
  if (was_before && resumable(current_, snapshot_at) == snapshot_at) snapshot_ = share(current_, snapshot_at);
  if (pools_->window > 0) current_.window.forget_before(first_seen(current_.position));
}

void SequenceState::spoil() {
  if (pools_ != nullptr) current_ = start();
}

bool SequenceState::drop_snapshot() {
  if (snapshot_.position == 0) return false;
  snapshot_ = {};
  return true;
}

SequenceState::Moment SequenceState::start() const {
  return {.window = PageTable(pools_->window_blocks), .slot = PageTable(pools_->slots)};
}

int SequenceState::resumable(const Moment& moment, int position) const {
  if (moment.position <= position) return moment.position;
  return !pools_->recurrent && moment.window.first_position() <= first_seen(position) ? position : 0;
}

SequenceState::Moment SequenceState::share(const Moment& moment, int position) const {
  Moment copy = start();
  copy.position = position;
  if (position > 0 && pools_->recurrent) copy.slot = moment.slot.share(position);
  if (position > 0 && pools_->window > 0) {
    copy.window = moment.window.share(position);
    copy.window.forget_before(first_seen(position));
  }
  return copy;
}

// The earliest position that a row at `position` reads.
int SequenceState::first_seen(int position) const { return std::max(0, position - pools_->window + 1); }

}  // namespace isotone
