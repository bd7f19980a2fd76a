#include "grammar/recognizer.h"

#include <utility>

namespace isotone::grammar {

void Recognizer::Seen::clear() {
  ++generation_;
  size_ = 0;
}

bool Recognizer::Seen::insert(const Item& item) {
  if (2 * size_ >= slots_.size()) {
    size_ = 0;
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(4 * slots_.size()))) {
      if (slot.generation == generation_) insert(slot.item);
    }
  }
  const uint64_t key = reinterpret_cast<uintptr_t>(item.edge) + item.progress.value + item.after.used +
                       uint64_t{item.after.call} * 1'000'003 + uint64_t{item.after.state} * 8191 +
                       uint64_t{item.after.count + item.progress.count} * 131 +
                       static_cast<uint64_t>(item.progress.state) * 524'287;
  for (size_t index = key * 0x9E3779B97F4A7C15U >> 32;; ++index) {
    Slot& slot = slots_[index & (slots_.size() - 1)];
    if (slot.generation != generation_) {
      slot = {item, generation_};
      ++size_;
      return true;
    }
    if (slot.item == item) return false;
  }
}

Recognizer::Recognizer(const Machine& root) {
  open_level();
  calls_.push_back({.machine = &root});
  pending_.push_back({.state = Machine::kStart});
  close_level();
}

bool Recognizer::push_byte(uint8_t byte) {
  if (!next_bytes().has(byte)) return false;
  const size_t first = levels_.back().first_item;
  const size_t end = items_.size();
  open_level();
  for (size_t index = first; index < end; ++index) {
    Item item = items_[index];
    if (item.edge->leaf && item.edge->leaf->step(item.progress, byte)) add(item);
  }
  if (close_level()) return true;
  pop();
  return false;
}

bool Recognizer::push_token(int32_t id) {
  for (const Item& item : items()) {
    if (item.edge->token == id) pending_.push_back(item.after);
  }
  if (pending_.empty()) return false;
  open_level();
  return close_level();
}

void Recognizer::push_end_of(const Item& item) {
  pending_.push_back(item.after);
  open_level();
  close_level();
}

void Recognizer::push_all_but_texts() {
  const size_t first = levels_.back().first_item;
  const size_t end = items_.size();
  open_level();
  for (size_t index = first; index < end; ++index) {
    const Item item = items_[index];
    if (!item.edge->leaf || item.edge->leaf->as_text() != nullptr) continue;
    item.edge->leaf->add_next_bytes(item.progress, levels_.back().next_bytes);
    items_.push_back(item);
  }
}

void Recognizer::pop() {
  const Level& level = levels_.back();
  items_.resize(level.first_item);
  calls_.resize(level.first_call);
  callers_.resize(level.first_caller);
  levels_.pop_back();
}

void Recognizer::commit() {
  levels_.erase(levels_.begin(), levels_.end() - 1);
  items_.erase(items_.begin(),
               items_.begin() + static_cast<ptrdiff_t>(std::exchange(levels_[0].first_item, 0)));
}

void Recognizer::open_level() {
  levels_.push_back(
      {.first_item = items_.size(), .first_call = calls_.size(), .first_caller = callers_.size()});
  seen_.clear();
}

// False if no reading is left.
bool Recognizer::close_level() {
  while (!pending_.empty()) {
    const Position position = pending_.back();
    pending_.pop_back();
    if (seen_.insert({.after = position})) follow(position);
  }
  return accepts() || !items().empty();
}

void Recognizer::add(const Item& item) {
  const Leaf& leaf = *item.edge->leaf;
  if (leaf.add_next_bytes(item.progress, levels_.back().next_bytes) && seen_.insert(item))
    items_.push_back(item);
  if (leaf.may_end(item.progress)) pending_.push_back(item.after);
}

void Recognizer::follow(const Position& position) {
  const Call current = calls_[position.call];
  if (position.state == Machine::kEnd) {
    if (position.call == 0) levels_.back().accepts = true;
    for (uint32_t caller = current.last_caller; caller != kNone; caller = callers_[caller].previous) {
      pending_.push_back(callers_[caller].after);
    }
  }
  for (const Edge& edge : current.machine->states[position.state].edges) {
    const Position after{position.call, edge.target, position.count + (edge.counts ? 1 : 0),
                         position.used | edge.once};
    if ((position.used & edge.once) != 0 || !current.machine->can_finish(after.state, after.count)) continue;
    if (edge.leaf) {
      add({.edge = &edge, .after = after});
    } else if (edge.call != nullptr) {
      call(*edge.call, after);
    } else if (edge.token >= 0) {
      items_.push_back({.edge = &edge, .after = after});
    } else {
      pending_.push_back(after);
    }
  }
}

// A called machine reads at least one byte, so all its callers are known before it ends.
void Recognizer::call(const Machine& machine, const Position& after) {
  size_t index = levels_.back().first_call;
  while (index < calls_.size() && calls_[index].machine != &machine) ++index;
  if (index == calls_.size()) {
    calls_.push_back({.machine = &machine});
    pending_.push_back({.call = static_cast<uint32_t>(index), .state = Machine::kStart});
  }
  callers_.push_back(
      {after, std::exchange(calls_[index].last_caller, static_cast<uint32_t>(callers_.size()))});
}

}  // namespace isotone::grammar
