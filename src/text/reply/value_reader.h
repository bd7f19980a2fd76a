// Turns one value into JSON as its text arrives. Besides JSON it reads Python's constants and single
// quotes, keys without quotes, `=` for `:`, and strings between a style's own quotes.
#pragma once

#include <string>
#include <string_view>

#include "text/reply/pattern.h"

namespace isotone {

// Whether a key can be read back without quotes.
bool is_bare_key(std::string_view key);

class ValueReader {
 public:
  // `quote`, if any, must outlive it.
  explicit ValueReader(std::string_view quote = "") : quote_(quote) {}

  // Starts inside an object that `closer` ends.
  void open_object(char closer, std::string& json);
  // Takes what it can from `text`, and appends its JSON. The rest must be given again, with more.
  Progress read(std::string_view& text, std::string& json);

 private:
  enum class Expect { value, first_item, key, first_key, colon, comma, nothing };

  // Each reads a little, and returns `whole` if it did.
  Progress read_markup(std::string_view& text, std::string& json);
  Progress read_value(std::string_view& text, std::string& json);
  Progress read_bare_key(std::string_view& text, std::string& json);
  Progress read_string(std::string_view& text, std::string& json);
  void end_value() { expect_ = closers_.empty() ? Expect::nothing : Expect::comma; }
  bool expects_key() const { return expect_ == Expect::key || expect_ == Expect::first_key; }

  std::string_view quote_;
  std::string_view string_end_;  // empty outside a string
  std::string closers_;          // of the open arrays and objects
  Expect expect_ = Expect::value;
};

}  // namespace isotone
