// Times a grammar's work for each token of some replies: the mask, the advance, and the check for the end.
// The argument is any model with a tokenizer, and may lack its weights.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "base/fail.h"
#include "grammar/compiler.h"
#include "grammar/matcher.h"
#include "model/load.h"

namespace isotone::grammar {
namespace {

constexpr char kProse[] =
    R"("Paris is the capital and largest city of France, with an estimated population of )"
    R"(2,102,650 residents. It is known for its museums, cafés and architecture; the )"
    R"(Louvre is the most visited art museum in the world.")";
constexpr char kWords[] = R"("the quick brown fox jumps over the lazy dog and runs through the forest")";
constexpr char kRecord[] = R"({
  "name": "Ada Lovelace",
  "age": 36,
  "price": 1234.56,
  "email": "ada.lovelace@example.org",
  "born": "1815-12-10T08:30:00Z",
  "tags": ["mathematics", "computing"]
})";
constexpr char kRecordSchema[] = R"({"type": "object", "properties": {"name": {"type": "string"},
  "age": {"type": "integer", "minimum": 0, "maximum": 150}, "price": {"type": "number", "minimum": 0},
  "email": {"type": "string", "format": "email"}, "born": {"type": "string", "format": "date-time"},
  "tags": {"type": "array", "items": {"type": "string"}}}})";

struct Case {
  const char* name;
  const char* schema;
  const char* reply;
};

constexpr Case kCases[] = {
    {"free string", R"({"type": "string"})", kProse},
    {"maxLength 10000", R"({"type": "string", "maxLength": 10000})", kProse},
    {"counted pattern", R"({"type": "string", "pattern": "^.{1,220}$"})", kProse},
    {"repeated group", R"({"type": "string", "pattern": "^([a-z]+ ){1,40}[a-z]+$"})", kWords},
    {"record", kRecordSchema, kRecord},
    {"any object", R"({"type": "object"})", kRecord},
};

void time_reply(const std::shared_ptr<const Grammar>& grammar, const std::vector<int32_t>& ids) {
  using Clock = std::chrono::steady_clock;
  Matcher matcher(grammar, {});
  double total = 0;
  double longest = 0;
  for (const int32_t id : ids) {
    const Clock::time_point start = Clock::now();
    if (!is_allowed(matcher.mask(), id) || !matcher.advance(id)) fail("token {} was refused", id);
    matcher.is_finished();
    const double microseconds = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
    total += microseconds;
    longest = std::max(longest, microseconds);
  }
  fmt::print(" {:.1f} | {:.0f} |", total / static_cast<double>(ids.size()), longest);
}

void time_cases(const std::string& path) {
  const LoadedText text = load_text(*open_model(path), {});
  if (!text.tokenizer) fail("{}", text.why_no_tokenizer);
  fmt::print("{} tokens; microseconds a token, with the cache empty and then filled\n\n",
             text.tokenizer->size());
  fmt::print(
      "| Reply | First, mean | First, longest | Again, mean | Again, longest |\n|---|---|---|---|---|\n");
  for (const Case& one : kCases) {
    const Compiler compiler(*text.tokenizer);
    const auto grammar =
        compiler.compile(sequence({whitespace(), compiler.schema(one.schema, one.name).json()}));
    fmt::print("| {} |", one.name);
    for (int pass = 0; pass < 2; ++pass) time_reply(grammar, text.tokenizer->encode(one.reply));
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace isotone::grammar

int main(int count, char** words) try {
  if (count != 2) isotone::fail_usage("usage: masks MODEL");
  isotone::grammar::time_cases(words[1]);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
