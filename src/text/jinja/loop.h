// The `loop` variable of a for statement.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace isotone::jinja {

class Loop {
 public:
  // What the running statement lends to its loop. Either may be empty.
  struct Hooks {
    std::function<bool(const Value&)> accepts;   // the `if` clause
    std::function<Value(const Value&)> recurse;  // `loop(items)`
  };

  Loop(List source, int level, Hooks hooks);

  // Moves to the next item. As in Jinja, the `if` clause is tried on an item only when the loop
  // needs it, so it sees what earlier rounds stored in a namespace.
  std::optional<Value> next();
  // Drops the hooks, since a namespace may keep the loop after its statement has ended.
  void finish() { hooks_ = {}; }

  const List& source() const { return source_; }
  size_t index() const { return taken_ - 1; }
  size_t length();
  std::optional<Value> attribute(std::string_view name);
  Value recurse(const Value& items) const;
  // Whether `key` differs from that of the previous call.
  bool changed(Text key);

 private:
  bool has(size_t position);

  Budget::Memory memory_;
  List source_;
  int level_;
  Hooks hooks_;
  List accepted_;
  size_t tried_;
  size_t taken_ = 0;
  std::optional<Text> last_key_;
};

}  // namespace isotone::jinja
