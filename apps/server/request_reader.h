// Turns the bytes of a connection into one request, within the limits on its size.
#pragma once

#include <memory>
#include <string>

#include "server/http.h"

namespace isotone::server {

class RequestReader {
 public:
  RequestReader();
  ~RequestReader();

  // Each takes what it can from the front of `input`, and says whether its part is now complete.
  // They throw HttpError.
  bool read_head(std::string& input);
  bool read_body(std::string& input);

  // Without the body. Before the head is complete, it has what is known so far.
  HttpRequest head() const;
  bool is_done() const;
  std::string& body();

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace isotone::server
