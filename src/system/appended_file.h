// A file that grows at its end, unbuffered, so that an interrupted process loses nothing it wrote.
#pragma once

#include <string>
#include <string_view>

namespace isotone {

// Failures throw std::filesystem::filesystem_error, whose code tells a full disk from the rest.
class AppendedFile {
 public:
  // Creates the file, or keeps what it holds.
  explicit AppendedFile(std::string path);
  ~AppendedFile();
  AppendedFile(const AppendedFile&) = delete;
  AppendedFile& operator=(const AppendedFile&) = delete;

  void append(std::string_view bytes);
  void clear();
  // Renames the file once its bytes are on the disk, so that a crash leaves no damaged file there.
  void publish_as(const std::string& path);

 private:
  [[noreturn]] void throw_errno() const;

  std::string path_;
  int descriptor_ = -1;
};

}  // namespace isotone
