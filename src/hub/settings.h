// Where the hub and its cache are, by the environment variables that the Python tools read.
#pragma once

#include <filesystem>
#include <string>

namespace isotone {

struct HubSettings {
  static HubSettings from_environment();

  // `token`, or else the text of `token_file`; empty when there is neither.
  std::string read_token() const;

  std::filesystem::path cache;
  std::string endpoint;  // without a slash at the end
  bool offline = false;
  std::string token;
  std::filesystem::path token_file;
  std::string certificate_file;  // these two are empty for the system's own
  std::string certificate_folder;
  int stall_seconds = 30;  // how long a transfer may bring nothing
};

// Where downloads from other servers than the hub are kept.
std::filesystem::path own_cache_folder();

}  // namespace isotone
