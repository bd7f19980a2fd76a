#include "cli/progress_bar.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/output.h"
#include "system/streams.h"

namespace isotone::cli {

void ProgressBar::operator()(std::string_view file, int64_t done, int64_t total) {
  constexpr int kWidth = 24;
  constexpr int kLongestName = 28;
  const int thousandths = total > 0 ? static_cast<int>(1000 * std::min(done, total) / total) : 0;
  const bool same_file = file == file_;
  if (same_file && thousandths == thousandths_) return;
  file_ = file;
  thousandths_ = thousandths;
  if (is_terminal(StandardStream::error)) {
    note(fmt::format("\r{:<{}.{}} [{:<{}}] {:3}% of {}\x1b[K{}", file, kLongestName, kLongestName,
                     std::string(thousandths * kWidth / 1000, '='), kWidth, thousandths / 10,
                     size_text(total), done == total ? "\n" : ""));
  } else if (!same_file) {
    note(fmt::format("{} {} ({})\n", doing_, file, size_text(total)));
  }
}

}  // namespace isotone::cli
