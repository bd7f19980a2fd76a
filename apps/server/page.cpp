// The files of the chat page.
#include <utility>
#include <vector>

#include "server/routes.h"

namespace isotone::server {
namespace {

using namespace std::string_view_literals;
using Entry = std::pair<std::string_view, std::string_view>;

constexpr std::string_view kPolicy =
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'";

constexpr Entry kTypes[] = {{".html", "text/html; charset=utf-8"},
                            {".js", "text/javascript; charset=utf-8"},
                            {".css", "text/css; charset=utf-8"},
                            {".svg", "image/svg+xml"},
                            {".png", "image/png"}};

// Its path and its bytes, or null.
const Entry* find_file(std::string_view path) {
  static const std::vector<Entry> kFiles = {
#include "page_files.inc"
  };
  for (const Entry& file : kFiles) {
    if (file.first == (path == "/" ? "/index.html" : path)) return &file;
  }
  return nullptr;
}

}  // namespace

bool is_page(std::string_view path) { return find_file(path) != nullptr; }

void page(Call& call) {
  const auto& [path, bytes] = *find_file(call.request().path);
  HttpResponse response{
      .type = "application/octet-stream",
      .body = std::string(bytes),
      .headers = {{"Content-Security-Policy", std::string(kPolicy)}, {"Referrer-Policy", "no-referrer"}}};
  for (const auto& [ending, type] : kTypes) {
    if (path.ends_with(ending)) response.type = type;
  }
  call.respond(std::move(response));
}

}  // namespace isotone::server
