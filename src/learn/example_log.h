// An index of an adapter's examples, which lie in a file of JSON Lines that only grows.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "isotone/training.h"
#include "learn/selection.h"

namespace isotone::learn {

// Safe from many threads.
class ExampleLog {
 public:
  explicit ExampleLog(std::string path) : path_(std::move(path)) {}

  // Of the examples that `head` commits. Only those that are new are read.
  std::vector<ExampleKey> keys(const Head& head);
  // Of examples that keys() has given.
  std::vector<Example> read(std::span<const int> numbers);

 private:
  Example parse(std::string_view line, size_t number) const;

  std::string path_;
  std::mutex mutex_;
  std::vector<ExampleKey> keys_;
  std::vector<int64_t> starts_{0};  // of each line, and then the end
  std::map<Checksum, int> latest_;  // example of each question
};

}  // namespace isotone::learn
