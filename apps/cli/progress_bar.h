// The progress of a download or of a file that is being written, on standard error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace isotone::cli {

// A bar that is redrawn on a terminal; elsewhere, one line a file.
class ProgressBar {
 public:
  // Such as "downloading".
  explicit ProgressBar(std::string_view doing) : doing_(doing) {}

  void operator()(std::string_view file, int64_t done, int64_t total);

 private:
  std::string_view doing_;
  std::string file_;
  int thousandths_ = 0;
};

}  // namespace isotone::cli
