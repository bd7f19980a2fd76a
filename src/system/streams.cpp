#include "system/streams.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/fail.h"
#include "base/saved_text.h"

namespace isotone {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

std::string read_all(std::FILE* file, std::string_view name, size_t max_bytes) {
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  while (std::feof(file) == 0) {
    const size_t count = std::fread(buffer.data(), 1, buffer.size(), file);
    if (std::ferror(file) != 0) fail("{}: cannot read: {}", name, last_error());
    if (bytes.size() + count > max_bytes) fail("{}: longer than the limit of {} MiB", name, max_bytes >> 20);
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

}  // namespace

bool is_terminal(StandardStream stream) { return isatty(static_cast<int>(stream)) == 1; }

std::string read_standard_input() { return read_all(stdin, "standard input", kMaxInputBytes); }

std::string read_saved_text(const std::string& path, size_t max_bytes) {
  if (path == "-") return decode_saved_text(read_all(stdin, "standard input", max_bytes), "standard input");
  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail("{}: cannot open: {}", path, last_error());
  return decode_saved_text(read_all(file.get(), path, max_bytes), path);
}

bool write_standard_output(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EPIPE) {
      return false;
    } else if (errno != EINTR) {
      fail("standard output: cannot write: {}", last_error());
    }
  }
  return true;
}

}  // namespace isotone
