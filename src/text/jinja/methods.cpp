// The methods of dicts, lists and loops. The sandbox has none that changes a dict or a list.
#include <array>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/builtin.h"
#include "text/jinja/loop.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace isotone::jinja {
namespace {

Value copy(const Value& self, const Arguments&) { return self; }

Value get(const Value& self, const Arguments& arguments) {
  const Value* found = self.dict().find(arguments[0]);
  return found != nullptr ? *found : arguments[1];
}

Value items(const Value& self, const Arguments&) { return pairs(self.dict()).as(List::Kind::view); }

Value keys(const Value& self, const Arguments&) { return iterate(self).as(List::Kind::view); }

Value values(const Value& self, const Arguments&) {
  List result;
  for (const Dict::Entry& entry : self.dict()) result.push(entry.value);
  return result.as(List::Kind::view);
}

Value count_equal(const Value& self, const Arguments& arguments) {
  Integer total = 0;
  for (const Value item : self.list()) total += equal(item, arguments[0]) ? 1 : 0;
  return total;
}

Value position_in_list(const Value& self, const Arguments& arguments) {
  Integer at = 0;
  for (const Value item : self.list()) {
    if (equal(item, arguments[0])) return at;
    ++at;
  }
  fail("the item is not in the list");
}

Value cycle(const Value& self, const Arguments& arguments) {
  if (arguments.positional.empty()) fail("cycle needs at least one argument");
  return arguments[self.loop().index() % arguments.positional.size()];
}

Value changed(const Value& self, const Arguments& arguments) {
  return self.loop().changed(to_repr(arguments.positional));
}

constexpr auto kDictMethods = std::to_array<Builtin>({
    {"copy", "", copy},
    {"get", "key default?", get},
    {"items", "", items},
    {"keys", "", keys},
    {"values", "", values},
});

constexpr auto kListMethods = std::to_array<Builtin>({
    {"copy", "", copy},
    {"count", "value", count_equal},
    {"index", "value", position_in_list},
});

constexpr auto kLoopMethods = std::to_array<Builtin>({
    {"changed", "*", changed},
    {"cycle", "*", cycle},
});

}  // namespace

const Builtin* find_method(const Value& object, std::string_view name) {
  switch (object.type()) {
    case Type::text:
      return find_builtin(string_methods(), name);
    case Type::dict:
      return find_builtin(kDictMethods, name);
    case Type::list:
      return find_builtin(kListMethods, name);
    case Type::loop:
      return find_builtin(kLoopMethods, name);
    default:
      return nullptr;
  }
}

}  // namespace isotone::jinja
