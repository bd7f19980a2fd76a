#include "text/jinja/builtin.h"

#include <algorithm>

#include "base/fail.h"

namespace isotone::jinja {
namespace {

struct Slot {
  std::string_view name;
  bool optional = false;
};

Slot take_parameter(std::string_view& rest) {
  const std::string_view word = rest.substr(0, rest.find(' '));
  rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  return {word.substr(0, word.find('?')), word.ends_with('?')};
}

Arguments place_named(const Builtin& builtin, const Arguments& arguments) {
  Arguments placed{.positional = arguments.positional};
  size_t used = 0;
  std::string_view rest = builtin.parameters;
  for (size_t at = 0; !rest.empty(); ++at) {
    const Slot parameter = take_parameter(rest);
    if (arguments.has(at)) continue;
    const Value* value = arguments.named.find(Text(parameter.name));
    placed.positional.push(value != nullptr ? *value : Value());
    if (value != nullptr) {
      ++used;
    } else {
      placed.skipped |= 1U << at;
    }
  }
  if (used < arguments.named.size()) {
    fail("{} got an unknown or repeated named argument", builtin.name);
  }
  return placed;
}

Value check_and_run(const Builtin& builtin, const Value& self, const Arguments& arguments) {
  size_t count = 0;
  for (std::string_view rest = builtin.parameters; !rest.empty(); ++count) {
    const Slot parameter = take_parameter(rest);
    if (!parameter.optional && !arguments.has(count)) {
      fail("{} needs the argument '{}'", builtin.name, parameter.name);
    }
  }
  if (arguments.positional.size() > count) fail("{} takes at most {} arguments", builtin.name, count);
  return builtin.run(self, arguments);
}

}  // namespace

Value call_builtin(const Builtin& builtin, const Value& self, const Arguments& arguments) {
  const Budget::Level level;
  if (builtin.parameters == "*") return builtin.run(self, arguments);
  if (arguments.named.size() == 0) return check_and_run(builtin, self, arguments);
  return check_and_run(builtin, self, place_named(builtin, arguments));
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

const Builtin* find_filter(std::string_view name) {
  const Builtin* filter = find_builtin(scalar_filters(), name);
  return filter != nullptr ? filter : find_builtin(sequence_filters(), name);
}

}  // namespace isotone::jinja
