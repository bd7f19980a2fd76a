// Fetches one file, trying again while the trouble may pass.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "formats/digest.h"
#include "hub/http.h"
#include "hub/hub.h"

namespace isotone {

struct Download {
  std::string url;
  std::string name;     // for progress
  std::string subject;  // for errors
  int64_t size = 0;
  HashAlgorithm algorithm = HashAlgorithm::sha256;  // sha1 is Git's, of a blob
  std::string hash;
  std::filesystem::path target;
  std::string_view origin = "the hub";
  std::string_view cache_variable = "HF_HUB_CACHE";
};

// Fills TARGET.incomplete from where it ends, checks it, and renames it. The caller holds a lock.
// Gives the last answer if the transfer cannot be completed, and throws if the content is wrong.
std::optional<HttpResult> download_checked(HttpClient& http, const Download& file, const HubOptions& options);

// Into memory. It fails once `body` is longer than `limit`.
HttpResult download_text(HttpClient& http, const std::string& url, size_t limit, std::string& body);

}  // namespace isotone
