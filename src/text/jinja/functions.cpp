// The global functions: Jinja's, and those that Transformers adds.
#include <array>
#include <ctime>
#include <string>

#include "base/fail.h"
#include "system/local_time.h"
#include "text/jinja/access.h"
#include "text/jinja/builtin.h"
#include "text/jinja/print.h"

namespace isotone::jinja {
namespace {

// The limit of Jinja's sandbox.
constexpr size_t kLongestRange = 100'000;

Value range(const Value&, const Arguments& arguments) {
  const int64_t start = arguments.has(1) ? arguments[0].index() : 0;
  const int64_t stop = arguments[arguments.has(1) ? 1 : 0].index();
  const int64_t step = arguments.index(2, 1);
  if (step == 0) fail("the step of a range cannot be zero");
  const size_t size = range_size(start, stop, step);
  if (size > kLongestRange) fail("a range has more than {} items", kLongestRange);
  return List::range(start, step, size);
}

Value make_dict(const Value&, const Arguments& arguments) {
  if (arguments.has(1)) fail("dict and namespace take at most one positional argument");
  Dict dict;
  if (arguments.has(0)) {
    const Value source = arguments[0];
    source.require_defined();
    for (const Value item : source.is(Type::dict) ? pairs(source.dict()) : iterate(source)) {
      const List pair = iterate(item);
      if (pair.size() != 2) fail("a dict is made from pairs, not from {} items", pair.size());
      dict.set(pair[0], pair[1]);
    }
  }
  for (const Dict::Entry& entry : arguments.named) dict.set(entry.key, entry.value);
  return dict;
}

Value raise_exception(const Value&, const Arguments& arguments) {
  fail_usage("{}", to_text(arguments[0]).bytes());
}

Value strftime_now(const Value&, const Arguments& arguments) {
  const Text pattern = arguments[0].text();
  // The leading character tells an empty result from one that did not fit.
  const std::string marked = std::string(1, '.').append(pattern.bytes());
  const std::tm now = local_time();
  std::array<char, 1024> buffer{};
  Budget::scan(marked.size() + buffer.size());
  const size_t size = std::strftime(buffer.data(), buffer.size(), marked.c_str(), &now);
  if (size == 0) fail("strftime_now gives more than {} bytes", buffer.size() - 2);
  const Origin origin = pattern.conversation_ranges().empty() ? Origin::template_text : Origin::conversation;
  return Text({buffer.data() + 1, size - 1}, origin);
}

constexpr auto kFunctions = std::to_array<Builtin>({
    {"dict", "*", make_dict},
    {"namespace", "*", make_dict},  // the interpreter turns the dict into a namespace that it owns
    {"raise_exception", "message", raise_exception},
    {"range", "start stop? step?", range},
    {"strftime_now", "format", strftime_now},
});

}  // namespace

std::span<const Builtin> global_functions() { return kFunctions; }

}  // namespace isotone::jinja
