#include "cache/sequence_state.h"

#include <algorithm>
#include <utility>

namespace isotone {
namespace {

constexpr int kEveryPosition = 1 << 29;

}  // namespace

StatePools::StatePools(const StateShape& state_shape, int block_positions)
    : shape(state_shape),
      window_blocks({.pages = shape.window_blocks, .block_positions = block_positions}),
      slots({.pages = shape.slots, .block_positions = kEveryPosition}) {}

SequenceState::SequenceState(StatePools& pools) {
  if (!pools.shape.any()) return;
  pools_ = &pools;
  current_ = start();
}

int SequenceState::resumable(int position) const {
  if (pools_ == nullptr) return position;
  int latest = resumable(current_, position);
  for (const Moment& snapshot : snapshots_) latest = std::max(latest, resumable(snapshot, position));
  return latest;
}

SequenceState SequenceState::share(int position) const {
  if (pools_ == nullptr) return {};
  SequenceState copy(*pools_);
  // A step may be changing the present, but never a snapshot.
  const auto source = std::find_if(snapshots_.begin(), snapshots_.end(), [&](const Moment& snapshot) {
    return resumable(snapshot, position) == position;
  });
  copy.current_ = share(source == snapshots_.end() ? current_ : *source, position);
  for (const Moment& snapshot : snapshots_) {
    if (snapshot.position <= position) copy.snapshots_.push_back(share(snapshot, snapshot.position));
  }
  return copy;
}

std::vector<SequenceState> SequenceState::moments() const {
  std::vector<SequenceState> all;
  const auto add = [&](const Moment& moment) {
    if (moment.position <= (all.empty() ? 0 : all.back().position())) return;
    all.emplace_back(*pools_).current_ = share(moment, moment.position);
  };
  for (const Moment& snapshot : snapshots_) add(snapshot);
  add(current_);
  return all;
}

bool SequenceState::has_room(int rows) const {
  if (pools_ == nullptr) return true;
  const auto fits = [&](const PageTable& table, const PagePool& pool) {
    return table.pages_needed(current_.position, current_.position + rows) <= pool.free_pages();
  };
  return (pools_->shape.window == 0 || fits(current_.window, pools_->window_blocks)) &&
         (pools_->shape.slots == 0 || fits(current_.slot, pools_->slots));
}

int SequenceState::window_blocks_needed(int rows) const {
  if (pools_ == nullptr || pools_->shape.window == 0) return 0;
  return current_.window.pages_needed(current_.position, current_.position + rows);
}

void SequenceState::make_writable(int rows, StateCopies& copies) {
  if (pools_ == nullptr) return;
  const int begin = current_.position;
  if (pools_->shape.window > 0) current_.window.make_writable(begin, begin + rows, copies.window_blocks);
  if (pools_->shape.slots > 0) current_.slot.make_writable(begin, begin + rows, copies.slots);
}

bool SequenceState::has_draft_room(int drafted) const {
  if (pools_ == nullptr) return true;
  return has_room(1 + drafted) && (pools_->shape.slots == 0 || drafted <= pools_->slots.free_pages());
}

void SequenceState::make_draft_writable(int drafted, StateCopies& copies) {
  make_writable(1 + drafted, copies);
  while (pools_ != nullptr && pools_->shape.slots > 0 && std::ssize(saved_) < drafted) {
    saved_.emplace_back(pools_->slots).make_writable(0, 1, copies.slots);
    saved_slots_.push_back(saved_.back().blocks()[0]);
  }
}

void SequenceState::advance(int rows, std::span<const int> snapshot_at) {
  if (pools_ == nullptr) return;
  if (rows > 0 && rows <= std::ssize(saved_)) current_.slot = std::move(saved_[rows - 1]);
  saved_.clear();
  saved_slots_.clear();
  const int before = std::exchange(current_.position, current_.position + rows);
  for (const int position : snapshot_at) {
    if (position > before && resumable(current_, position) == position)
      snapshots_.push_back(share(current_, position));
  }
  if (pools_->shape.window > 0) current_.window.forget_before(pools_->shape.first_seen(current_.position));
}

void SequenceState::take_snapshot() {
  if (current_.position > (snapshots_.empty() ? 0 : snapshots_.back().position))
    snapshots_.push_back(share(current_, current_.position));
}

bool SequenceState::claim(int position) {
  if (pools_ == nullptr) return true;
  Moment moment = start();
  moment.position = position;
  const auto fill = [&](PageTable& table, const PagePool& pool, int first) {
    if (table.pages_needed(first, position) > pool.free_pages()) return false;
    std::vector<BlockCopy> none;
    table.skip_to(first);
    table.make_writable(first, position, none);
    return true;
  };
  const StateShape& shape = pools_->shape;
  if (shape.window > 0 && !fill(moment.window, pools_->window_blocks, shape.first_seen(position)))
    return false;
  if (shape.slots > 0 && !fill(moment.slot, pools_->slots, 0)) return false;
  current_ = std::move(moment);
  return true;
}

void SequenceState::spoil() {
  if (pools_ != nullptr) current_ = start();
}

void SequenceState::drop_snapshot() { snapshots_.erase(snapshots_.begin() + (snapshots() > 2 ? 1 : 0)); }

SequenceState::Moment SequenceState::start() const {
  return {.window = PageTable(pools_->window_blocks), .slot = PageTable(pools_->slots)};
}

int SequenceState::resumable(const Moment& moment, int position) const {
  if (moment.position <= position) return moment.position;
  const StateShape& shape = pools_->shape;
  return shape.slots == 0 && moment.window.first_position() <= shape.first_seen(position) ? position : 0;
}

SequenceState::Moment SequenceState::share(const Moment& moment, int position) const {
  Moment copy = start();
  copy.position = position;
  if (position > 0 && pools_->shape.slots > 0) copy.slot = moment.slot.share(position);
  if (position > 0 && pools_->shape.window > 0) {
    copy.window = moment.window.share(position);
    copy.window.forget_before(pools_->shape.first_seen(position));
  }
  return copy;
}

}  // namespace isotone
