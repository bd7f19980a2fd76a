// Requests, responses and refusals, apart from the library that carries them.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace isotone::server {

struct HttpRequest {
  std::string method;
  std::string path;                                         // without the query
  std::map<std::string, std::string, std::less<>> headers;  // by name in small letters
  std::string body;
  bool keep_alive = false;
  bool takes_chunks = false;  // HTTP/1.0 does not

  // Empty if it is absent.
  std::string_view header(std::string_view name) const;
};

using Headers = std::vector<std::pair<std::string_view, std::string>>;

struct HttpResponse {
  int status = 200;
  std::string_view type = "application/json";
  std::string body;
  Headers headers;
};

// A request's failure, as its client is told of it.
struct HttpError : std::runtime_error {
  HttpError(int http_status, const std::string& message, std::string field = "", std::string_view name = "")
      : std::runtime_error(message), status(http_status), param(std::move(field)), code(name) {}

  int status;
  std::string param;  // the field at fault, if there is one
  std::string code;   // for programs, such as "context_length_exceeded"
};

// The start of a client's text, fit for one line of a message or a log.
std::string excerpt(std::string_view text);

// The status line and the headers, but for those of framing and the blank line after them.
std::string head_text(const HttpResponse& response);

}  // namespace isotone::server
