// List and Dict.
#include <algorithm>
#include <bit>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace isotone::jinja {
namespace {

constexpr size_t kMostUnhashedEntries = 8;

}  // namespace

struct List::Buffer {
  Budget::Memory memory;
  std::vector<Value> items;
  int depth = 1;

  void add(Value item) {
    Budget::step();
    depth = std::max(depth, depth_around(item));
    memory.add(sizeof(Value));
    items.push_back(std::move(item));
  }
};

Value List::Iterator::operator*() const {
  Budget::step();
  return (*list)[index];
}

List List::of(std::initializer_list<Value> items, Kind kind) {
  List result;
  for (const Value& item : items) result.push(item);
  return result.as(kind);
}

List List::range(int64_t start, int64_t step, size_t size) {
  return List().slice(start, step, size).as(Kind::range);
}

Value List::operator[](size_t index) const {
  const int64_t position = start_ + static_cast<int64_t>(index) * step_;
  return buffer_ ? buffer_->items[position] : Value(Integer{position});
}

int List::depth() const { return buffer_ ? buffer_->depth : 1; }

bool List::is_same(const List& other) const {
  return buffer_ && buffer_ == other.buffer_ && start_ == other.start_ && step_ == other.step_ &&
         size_ == other.size_;
}

List List::as(Kind kind) const {
  List result = *this;
  result.kind_ = kind;
  return result;
}

List List::slice(int64_t start, int64_t step, size_t size) const {
  List result = *this;
  result.start_ = size > 0 ? start_ + start * step_ : 0;
  result.step_ = size > 1 ? step_ * step : 1;
  result.size_ = static_cast<uint32_t>(size);
  return result;
}

void List::push(Value item) {
  // A shared buffer takes only items shallower than itself. So it never holds itself, and the
  // depths recorded by the containers around it stay true.
  const bool in_place = buffer_ && step_ == 1 && start_ + size_ == std::ssize(buffer_->items) &&
                        (buffer_.use_count() == 1 || item.depth() < buffer_->depth);
  if (!in_place) {
    auto fresh = std::make_shared<Buffer>();
    fresh->memory.add(sizeof(Buffer));
    for (size_t i = 0; i < size_; ++i) fresh->add((*this)[i]);
    buffer_ = std::move(fresh);
    start_ = 0;
    step_ = 1;
  }
  buffer_->add(std::move(item));
  ++size_;
}

size_t Dict::position(const Value& key) const {
  if (!is_hashable(key)) key.fail_expecting("a string, a number or a tuple as a key");
  if (slots_.empty()) {
    size_t at = 0;
    while (at < size() && !equal(entries_[at].key, key)) ++at;
    return at;
  }
  const size_t mask = slots_.size() - 1;
  for (size_t slot = hash(key) & mask; slots_[slot] != 0; slot = (slot + 1) & mask) {
    if (equal(entries_[slots_[slot] - 1].key, key)) return slots_[slot] - 1;
  }
  return size();
}

void Dict::add_slot(size_t entry) {
  const size_t mask = slots_.size() - 1;
  size_t slot = hash(entries_[entry].key) & mask;
  for (; slots_[slot] != 0; slot = (slot + 1) & mask) Budget::scan(1);
  slots_[slot] = static_cast<uint32_t>(entry + 1);
}

const Value* Dict::find(const Value& key) const {
  const size_t at = position(key);
  return at < size() ? &entries_[at].value : nullptr;
}

void Dict::set(const Value& key, Value value) {
  depth_ = std::max({depth_, depth_around(key), depth_around(value)});
  const size_t at = position(key);
  if (at < size()) {
    entries_[at].value = std::move(value);
    return;
  }
  Budget::step();
  memory_.add(sizeof(Entry));
  entries_.push_back({key, std::move(value)});
  if (size() <= kMostUnhashedEntries) return;
  if (2 * size() <= slots_.size()) {
    add_slot(at);
    return;
  }
  slots_.assign(std::bit_ceil(2 * size()), 0);
  for (size_t entry = 0; entry < size(); ++entry) add_slot(entry);
}

}  // namespace isotone::jinja
