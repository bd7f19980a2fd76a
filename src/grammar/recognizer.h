// Follows a text through machines by Earley's method: all readings advance together, and those that call the
// same machine at the same byte share that call, so ambiguity costs no more than the grammar's size.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "grammar/machine.h"

namespace isotone::grammar {

class Recognizer {
 public:
  // A state of one call of a machine.
  struct Position {
    uint32_t call = 0;
    uint32_t state = 0;
    uint32_t count = 0;
    uint64_t used = 0;  // the bits of Edge::once

    bool operator==(const Position&) const = default;
  };

  // A reading that is inside a leaf or waits for a token.
  struct Item {
    const Edge* edge = nullptr;
    Progress progress;
    Position after;

    bool operator==(const Item&) const = default;
  };

  explicit Recognizer(const Machine& root);

  // Each of these adds a level, which pop() removes. They add none when they return false.
  bool push_byte(uint8_t byte);
  bool push_token(int32_t id);
  // As if the item's leaf had just ended, and there were no other reading.
  void push_end_of(const Item& item);
  // With only those of the items that are not inside a text.
  void push_all_but_texts();

  void pop();
  // Makes the top level the only one.
  void commit();

  // Of the top level.
  std::span<const Item> items() const { return std::span(items_).subspan(levels_.back().first_item); }
  bool accepts() const { return levels_.back().accepts; }
  // push_byte() refuses all others, and perhaps some of these.
  const ByteSet& next_bytes() const { return levels_.back().next_bytes; }

 private:
  static constexpr uint32_t kNone = kUnbounded;

  struct Call {
    const Machine* machine = nullptr;
    uint32_t last_caller = kNone;
  };

  struct Caller {
    Position after;
    uint32_t previous = kNone;
  };

  struct Level {
    size_t first_item = 0;
    size_t first_call = 0;
    size_t first_caller = 0;
    ByteSet next_bytes;
    bool accepts = false;
  };

  // What the newest level has met. A position is kept as an item without an edge.
  class Seen {
   public:
    void clear();
    // False if it was there.
    bool insert(const Item& item);

   private:
    struct Slot {
      Item item;
      uint64_t generation = 0;
    };
    std::vector<Slot> slots_ = std::vector<Slot>(64);
    size_t size_ = 0;
    uint64_t generation_ = 1;
  };

  void open_level();
  bool close_level();
  void add(const Item& item);
  void follow(const Position& position);
  void call(const Machine& machine, const Position& after);

  std::vector<Item> items_;
  std::vector<Call> calls_;
  std::vector<Caller> callers_;
  std::vector<Level> levels_;
  std::vector<Position> pending_;
  Seen seen_;
};

}  // namespace isotone::grammar
