#include "server/examples.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/saved_text.h"
#include "server/request_limits.h"

namespace isotone::server {
namespace {

void add(std::string_view json, const std::string& where, const Learner& learner,
         std::vector<Example>& examples) {
  if (examples.size() == kMaxExamples)
    throw HttpError(400, fmt::format("a request holds at most {} examples", kMaxExamples));
  examples.push_back(parse_example(json, where));
  try {
    learner.check(examples.back());
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", where, error.what()), error.kind());
  }
}

std::optional<JsonNode> as_one_value(std::string_view text) {
  try {
    return parse_tree(text);
  } catch (const HttpError& error) {
    // A first line that is a whole object is how JSON Lines begin.
    const size_t start = std::min(text.find_first_not_of(" \t\n"), text.size());
    const size_t end = text.find('\n', start);
    if (error.status != 400 || end == std::string_view::npos || end <= start + 1 || text[start] != '{') throw;
    return std::nullopt;
  }
}

}  // namespace

PostedExamples read_examples(Call& call, const Learner& learner) {
  const std::string text = decode_saved_text(call.request().body, "the body");
  PostedExamples posted;
  const std::optional<JsonNode> tree = as_one_value(text);
  if (!tree) {
    for (size_t first = 0, end = 0, number = 1; first < text.size(); first = end + 1, ++number) {
      end = std::min(text.find('\n', first), text.size());
      const std::string_view line = std::string_view(text).substr(first, end - first);
      if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
      add(line, fmt::format("line {}", number), learner, posted.examples);
    }
    return posted;
  }
  const Field body(*tree);
  if (body.is_object()) posted.style_only = body["style_only"].flag();
  const Field items = body.is_list() ? body : body["examples"];
  for (const Field& item : items.items(kMaxExamples))
    add(item.json().text(), fmt::format("examples[{}]", posted.examples.size()), learner, posted.examples);
  if (items || (posted.style_only && body.members().size() == 1)) {
    for (const Field& field : body.is_list() ? std::vector<Field>() : body.members()) {
      if (!field.was_asked_for()) field.reject("is not supported; the fields are examples and style_only");
    }
  } else {
    add(text, "the body", learner, posted.examples);
  }
  if (posted.examples.empty() && !posted.style_only)
    throw HttpError(400, "there are no examples in the body");
  return posted;
}

}  // namespace isotone::server
