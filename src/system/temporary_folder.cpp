#include "system/temporary_folder.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "base/fail.h"

namespace isotone {

TemporaryFolder::TemporaryFolder() {
  std::error_code error;
  path_ = std::filesystem::temp_directory_path(error) / "isotone-XXXXXX";
  if (!error && mkdtemp(path_.data()) == nullptr) error = {errno, std::generic_category()};
  if (error) fail("cannot make a temporary folder: {}; set TMPDIR", error.message());
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace isotone
