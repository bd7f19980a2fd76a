#include "learn/example_log.h"

#include "base/fail.h"
#include "learn/answers.h"
#include "system/durable_files.h"

namespace isotone::learn {
namespace {

Checksum checksum_of_text(std::string_view text) { return checksum_of(std::as_bytes(std::span(text)), ""); }

}  // namespace

std::vector<ExampleKey> ExampleLog::keys(const Head& head) {
  const std::lock_guard lock(mutex_);
  const int64_t unread = head.example_bytes - starts_.back();
  const std::string text = unread > 0 ? read_file_part(path_, starts_.back(), unread) : "";
  for (size_t first = 0, end = 0; (end = text.find('\n', first)) != std::string::npos; first = end + 1) {
    const std::string_view line = std::string_view(text).substr(first, end - first);
    const Example blank = with_answer(parse(line, keys_.size()), {"assistant", "?"});
    const auto [latest, is_new] = latest_.try_emplace(checksum_of_text(example_json(blank)), -1);
    keys_.push_back(
        {.question = is_new ? static_cast<int>(latest_.size()) - 1 : keys_[latest->second].question,
         .content = checksum_of_text(line),
         .previous = latest->second});
    latest->second = static_cast<int>(keys_.size()) - 1;
    starts_.push_back(starts_.back() + std::ssize(line) + 1);
  }
  if (std::ssize(keys_) < head.examples || starts_[head.examples] != head.example_bytes)
    fail("{}: does not hold the {} examples that were stored; it must not be edited", path_, head.examples);
  return {keys_.begin(), keys_.begin() + head.examples};
}

std::vector<Example> ExampleLog::read(std::span<const int> numbers) {
  std::vector<Example> examples;
  for (const int number : numbers) {
    const std::lock_guard lock(mutex_);
    const int64_t size = starts_.at(number + 1) - starts_[number];
    examples.push_back(parse(read_file_part(path_, starts_[number], size), number));
  }
  return examples;
}

Example ExampleLog::parse(std::string_view line, size_t number) const {
  try {
    return parse_example(line, fmt::format("{}, line {}", path_, number + 1));
  } catch (const Error& error) {
    throw Error(error.what());  // never the caller's mistake
  }
}

}  // namespace isotone::learn
