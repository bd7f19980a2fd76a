// Cuts a stream of text at the first stop text, however the pieces divide it.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace isotone {

class StopTexts {
 public:
  // None may be empty.
  explicit StopTexts(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  // The text that can no longer be part of a stop. Nothing more comes after stopped().
  std::string push(std::string_view piece);
  // What was held back, when the stream ends without a stop.
  std::string finish() { return std::exchange(held_, {}); }
  bool stopped() const { return !met_.empty(); }
  // The stop that ended the stream, or nothing.
  const std::string& met() const { return met_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  std::string met_;
};

}  // namespace isotone
