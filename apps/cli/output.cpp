#include "cli/output.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "isotone/error.h"
#include "system/streams.h"

namespace isotone::cli {

void print(std::string_view result) {
  if (!write_standard_output(result)) throw OutputClosed();
}

void note(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

std::string size_text(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes) / 1024;
  std::string_view units = "KMGT";
  for (; size >= 1000 && units.size() > 1; units.remove_prefix(1)) size /= 1024;
  return fmt::format("{:.{}f} {}iB", size, size < 10 ? 2 : size < 100 ? 1 : 0, units[0]);
}

std::string table_text(const Table& rows, std::string_view alignment) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      text += (alignment[i] == '<' ? row[i] + padding : padding + row[i]) + "  ";
    }
    text.resize(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wb")) {
  if (file_ == nullptr) fail_to_write();
}

OutputFile::~OutputFile() {
  std::fclose(file_);
  std::error_code ignored;
  const bool regular = std::filesystem::is_regular_file(std::filesystem::symlink_status(path_, ignored));
  if (!finished_ && regular) std::filesystem::remove(path_, ignored);
}

void OutputFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail_to_write();
}

void OutputFile::finish() {
  if (std::fflush(file_) != 0) fail_to_write();
  finished_ = true;
}

void OutputFile::fail_to_write() const {
  if (errno == EPIPE) throw OutputClosed();
  throw Error(fmt::format("{}: cannot write: {}", path_, std::generic_category().message(errno)));
}

}  // namespace isotone::cli
