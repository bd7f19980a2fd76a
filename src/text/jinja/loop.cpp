#include "text/jinja/loop.h"

#include "base/fail.h"

namespace isotone::jinja {

Loop::Loop(List source, int level, Hooks hooks)
    : source_(std::move(source)),
      level_(level),
      hooks_(std::move(hooks)),
      accepted_(hooks_.accepts ? List() : source_),
      tried_(accepted_.size()) {
  memory_.add(sizeof(Loop));
}

bool Loop::has(size_t position) {
  while (position >= accepted_.size() && tried_ < source_.size() && hooks_.accepts) {
    Value item = source_[tried_++];
    if (hooks_.accepts(item)) accepted_.push(std::move(item));
  }
  return position < accepted_.size();
}

std::optional<Value> Loop::next() {
  Budget::step();
  if (!has(taken_)) return std::nullopt;
  return accepted_[taken_++];
}

size_t Loop::length() {
  has(source_.size());
  return accepted_.size();
}

std::optional<Value> Loop::attribute(std::string_view name) {
  if (name == "index0") return Integer{index()};
  if (name == "index") return Integer{index() + 1};
  if (name == "first") return index() == 0;
  if (name == "last") return !has(taken_);
  if (name == "length") return Integer{length()};
  if (name == "revindex0") return Integer{length() - taken_};
  if (name == "revindex") return Integer{length() - index()};
  if (name == "depth0") return Integer{level_};
  if (name == "depth") return Integer{level_ + 1};
  if (name == "previtem" && index() > 0) return accepted_[index() - 1];
  if (name == "nextitem" && has(taken_)) return accepted_[taken_];
  return std::nullopt;
}

Value Loop::recurse(const Value& items) const {
  if (!hooks_.recurse) fail("only a running loop that is marked 'recursive' can be called");
  return hooks_.recurse(items);
}

bool Loop::changed(Text key) {
  const bool differs = !last_key_ || last_key_->bytes() != key.bytes();
  last_key_ = std::move(key);
  return differs;
}

}  // namespace isotone::jinja
