#include "system/whole_file.h"

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "base/fail.h"

namespace isotone {

void write_whole(const std::string& path, const std::string& draft,
                 const std::function<void(std::ostream&)>& write) {
  errno = EIO;
  std::ofstream file(draft, std::ios::binary);
  write(file);
  file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (!error) std::filesystem::rename(draft, path, error);
  if (!error) return;
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  fail("cannot write {}: {}", path, error.message());
}

}  // namespace isotone
