// The one exception type that Isotone throws.
#pragma once

#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace isotone {

// Its message is one line that names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    failure,   // the job could not be done: a damaged file, a failed download
    too_long,  // the input does not fit the context
    usage,     // the caller asked for something invalid: an unknown setting, a value out of range
  };

  explicit Error(const std::string& message, Kind kind = Kind::failure)
      : std::runtime_error(message), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace isotone
#pragma GCC visibility pop
