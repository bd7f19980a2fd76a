// GET requests through libcurl, over connections that stay open between them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "hub/settings.h"

namespace isotone {

struct HttpResult {
  bool succeeded() const { return failure.empty() && (status == 200 || status == 206); }

  long status = 0;      // of the last answer, or 0 when none came
  std::string failure;  // why the transfer broke; empty when it did not
  bool certificate_failure = false;
  std::string error_code;  // the X-Error-Code header
  std::string link;        // the Link header
};

class HttpClient {
 public:
  // `whole` says that the body starts at byte 0, whatever was asked for. It may throw.
  using OnBody = std::function<void(std::string_view bytes, bool whole)>;

  explicit HttpClient(const HubSettings& settings);
  ~HttpClient();
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;

  // Follows redirects, and sends the token only to the first scheme, host and port. `on_body` sees
  // only the body of a success.
  HttpResult get(const std::string& url, int64_t offset, const OnBody& on_body);

  bool has_token() const;

 private:
  struct Handles;
  std::unique_ptr<Handles> handles_;
};

// Percent-encodes everything but slashes and the characters that are always safe.
std::string escape_url_path(std::string_view path);

}  // namespace isotone
