#include "system/streams.h"

#include <poll.h>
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

// A parent process may hand over a pipe or a terminal that does not block.
void wait_until_ready(int descriptor, short event) {
  pollfd request{.fd = descriptor, .events = event};
  poll(&request, 1, -1);
}

// After a read: false at the end of the file, and otherwise true once another is worth trying.
bool can_read_on(std::FILE* file, std::string_view name) {
  if (std::ferror(file) == 0) return std::feof(file) == 0;
  if (errno != EAGAIN) fail("{}: cannot read: {}", name, last_error());
  std::clearerr(file);
  wait_until_ready(fileno(file), POLLIN);
  return true;
}

std::string read_all(std::FILE* file, std::string_view name, size_t max_bytes) {
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  for (bool more = true; more;) {
    const size_t count = std::fread(buffer.data(), 1, buffer.size(), file);
    more = can_read_on(file, name);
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

std::string read_standard_input_line() {
  std::string line;
  while (!line.ends_with('\n')) {
    if (line.size() == kMaxInputBytes) fail("standard input: a line is longer than 1 GiB");
    if (const int c = std::getchar(); c != EOF) {
      line += static_cast<char>(c);
    } else if (std::ferror(stdin) != 0 && errno == EINTR) {
      return {};
    } else if (!can_read_on(stdin, "standard input")) {
      break;
    }
  }
  return line;
}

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
    } else if (errno == EAGAIN) {
      wait_until_ready(STDOUT_FILENO, POLLOUT);
    } else if (errno != EINTR) {
      fail("standard output: cannot write: {}", last_error());
    }
  }
  return true;
}

}  // namespace isotone
