#include "hub/download.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "base/fail.h"
#include "hub/partial_blob.h"

namespace isotone {
namespace {

constexpr int kMostFailures = 3;

// Ends a transfer from inside its callback.
struct TooLong : std::exception {};

bool is_server_trouble(const HttpResult& result) { return result.status == 429 || result.status >= 500; }

void pause_after(int failures) { std::this_thread::sleep_for(std::chrono::milliseconds(500) * failures); }

}  // namespace

HttpResult download_text(HttpClient& http, const std::string& url, size_t limit, std::string& body) {
  for (int failures = 1;; ++failures) {
    body.clear();
    try {
      HttpResult result = http.get(url, 0, [&](std::string_view bytes, bool /*whole*/) {
        body += bytes;
        if (body.size() > limit) throw TooLong();
      });
      if (!is_server_trouble(result) || failures == kMostFailures) return result;
    } catch (const TooLong&) {
      return {.status = 200, .failure = fmt::format("the file is over {} bytes long", limit)};
    }
    pause_after(failures);
  }
}

std::optional<HttpResult> download_checked(HttpClient& http, const Download& file,
                                           const HubOptions& options) {
  const auto report = [&](int64_t done) {
    if (options.on_progress) options.on_progress(file.name, done, file.size);
  };
  PartialBlob partial(file);
  // What an earlier run left may be damaged, which earns one fresh start.
  for (bool inherited = partial.size() > 0;; inherited = false) {
    int64_t furthest = partial.size();
    for (int failures = 0; partial.size() < file.size;) {
      report(partial.size());
      bool first = true;
      HttpResult result = http.get(file.url, partial.size(), [&](std::string_view bytes, bool whole) {
        if (std::exchange(first, false) && whole) partial.clear();
        if (std::ssize(bytes) > file.size - partial.size()) {
          partial.clear();
          fail("{}: {} sent more than the {} bytes that it listed; try again", file.subject, file.origin,
               file.size);
        }
        partial.append(bytes);
        if (partial.size() < file.size) report(partial.size());
      });
      if (partial.size() == file.size) break;
      if (result.succeeded()) result.failure = "the file ended early";
      failures = partial.size() > furthest && !result.failure.empty() ? 0 : failures + 1;
      furthest = std::max(furthest, partial.size());
      const bool may_pass =
          is_server_trouble(result) || (!result.failure.empty() && !result.certificate_failure);
      if (!may_pass || failures == kMostFailures) return result;
      pause_after(failures);
    }
    if (partial.publish_if_sound()) break;
    if (!inherited)
      fail("{}: the download does not match {}'s checksum, and was discarded; try again", file.subject,
           file.origin);
  }
  report(file.size);
  return std::nullopt;
}

}  // namespace isotone
