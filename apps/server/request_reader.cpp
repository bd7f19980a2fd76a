// The only file that includes Beast, which is slow to compile.
#include "server/request_reader.h"

#include <fmt/core.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/lowercase.h"
#include "server/request_limits.h"

namespace isotone::server {
namespace {

namespace http = boost::beast::http;

std::string text_of(boost::beast::string_view view) { return {view.data(), view.size()}; }

[[noreturn]] void refuse_head() {
  throw HttpError(431, fmt::format("the request line and headers have more than {} bytes", kMaxHeadBytes));
}

}  // namespace

struct RequestReader::Parser : http::request_parser<http::string_body> {
  // How many bytes it took.
  size_t take(std::string& input) {
    if (input.empty()) return 0;
    boost::beast::error_code error;
    const size_t used = put(boost::asio::const_buffer(input.data(), input.size()), error);
    input.erase(0, used);
    if (error == http::error::header_limit) refuse_head();
    if (error == http::error::body_limit) {
      throw HttpError(413, fmt::format("the request's body has more than {} bytes", kMaxBodyBytes));
    }
    if (error && error != http::error::need_more) {
      throw HttpError(400, "this is not a valid HTTP/1.1 request: " + error.message());
    }
    return used;
  }

  size_t head_bytes = 0;
};

RequestReader::RequestReader() : parser_(std::make_unique<Parser>()) {
  parser_->header_limit(kMaxHeadBytes);
  parser_->body_limit(kMaxBodyBytes);
}

RequestReader::~RequestReader() = default;

bool RequestReader::read_head(std::string& input) {
  // Some clients end a body with a line break of their own.
  if (!parser_->got_some()) input.erase(0, input.find_first_not_of("\r\n"));
  // Beast's own limit counts only what it has not yet taken.
  parser_->head_bytes += parser_->take(input);
  const bool done = parser_->is_header_done();
  if (parser_->head_bytes + (done ? 0 : input.size()) > kMaxHeadBytes) refuse_head();
  if (!done) return false;
  const auto& fields = parser_->get();
  const size_t codings = fields.count(http::field::transfer_encoding);
  if (codings > 1 ||
      (codings == 1 && lowercase(text_of(fields[http::field::transfer_encoding])) != "chunked")) {
    throw HttpError(400, "the only Transfer-Encoding that is supported is chunked");
  }
  const std::string encoding = lowercase(text_of(fields[http::field::content_encoding]));
  if (!encoding.empty() && encoding != "identity") {
    throw HttpError(415, "Content-Encoding is not supported; send the body uncompressed");
  }
  parser_->eager(true);
  return true;
}

bool RequestReader::read_body(std::string& input) {
  if (!parser_->is_done()) parser_->take(input);
  if (parser_->is_done()) return true;
  if (input.size() > kMaxHeadBytes) {
    throw HttpError(400, fmt::format("a chunk's header or trailer has more than {} bytes", kMaxHeadBytes));
  }
  return false;
}

HttpRequest RequestReader::head() const {
  const auto& message = parser_->get();
  const std::string target = text_of(message.target());
  HttpRequest request{.method = text_of(message.method_string()),
                      .path = target.substr(0, target.find('?')),
                      .keep_alive = message.version() >= 11 && message.keep_alive(),
                      .takes_chunks = message.version() >= 11};
  for (const auto& field : message) {
    std::string& value = request.headers[lowercase(text_of(field.name_string()))];
    value += (value.empty() ? "" : ", ") + text_of(field.value());
  }
  return request;
}

bool RequestReader::is_done() const { return parser_->is_done(); }

std::string& RequestReader::body() { return parser_->get().body(); }

}  // namespace isotone::server
