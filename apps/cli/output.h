// Results go to standard output, and everything else to standard error.
#pragma once

#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

namespace isotone::cli {

// Thrown by print() when nobody is reading any more.
struct OutputClosed : std::exception {};

void print(std::string_view result);
void note(std::string_view text);

// Such as "258 MiB".
std::string size_text(int64_t bytes);

using Table = std::vector<std::vector<std::string>>;

// `alignment` has '<' or '>' for each column.
std::string table_text(const Table& rows, std::string_view alignment);

// A file that is removed again unless finish() is reached.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view bytes);
  void finish();

 private:
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  std::FILE* file_;
  bool finished_ = false;
};

}  // namespace isotone::cli
