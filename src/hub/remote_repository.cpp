#include "hub/remote_repository.h"

#include <utility>

#include "base/fail.h"
#include "hub/download.h"

namespace isotone {
namespace {

constexpr size_t kLongestPage = 64 << 20;
constexpr int kMostPages = 50;  // the hub lists 1,000 files a page

// A mirror's links name the hub that it copies, so only the query is taken from them.
std::string next_query(std::string_view link) {
  const size_t end = link.rfind('>', link.find("rel=\"next\""));
  if (link.find("rel=\"next\"") == std::string_view::npos || end == std::string_view::npos) return {};
  const size_t begin = link.find('?', link.rfind('<', end));
  return begin < end ? std::string(link.substr(begin, end - begin)) : "";
}

}  // namespace

RemoteRepository::RemoteRepository(const HubSettings& settings, std::string repository)
    : endpoint_(settings.endpoint), repository_(std::move(repository)), http_(settings) {}

std::string RemoteRepository::current_commit() {
  const std::string url = fmt::format("{}/api/models/{}/revision/main", endpoint_, repository_);
  return parse_commit(get_page(url).body, url);
}

std::vector<HubFile> RemoteRepository::list(const std::string& commit) {
  const std::string url = fmt::format("{}/api/models/{}/tree/{}", endpoint_, repository_, commit);
  std::vector<HubFile> files;
  std::string query = "?recursive=true&expand=false";
  for (int pages = 0; !query.empty(); ++pages) {
    if (pages == kMostPages) {
      fail("{}: the list of files is over {} pages long; download the model into a folder", repository_,
           kMostPages);
    }
    const Page page = get_page(url + query);
    for (HubFile& file : parse_tree_page(page.body, url)) files.push_back(std::move(file));
    query = next_query(page.link);
  }
  return files;
}

RemoteRepository::Page RemoteRepository::get_page(const std::string& url) {
  std::string body;
  const HttpResult result = download_text(http_, url, kLongestPage, body);
  if (body.size() > kLongestPage) fail("{}: the answer is over 64 MiB long; check HF_ENDPOINT", url);
  if (!result.succeeded()) explain(result, repository_);
  return {std::move(body), result.link};
}

void RemoteRepository::download(const std::string& commit, const HubFile& file,
                                const std::filesystem::path& blob, const HubOptions& options) {
  const std::string url =
      fmt::format("{}/{}/resolve/{}/{}", endpoint_, repository_, commit, escape_url_path(file.path));
  const std::string subject = fmt::format("{}/{}", repository_, file.path);
  const Download download{.url = url,
                          .name = file.path,
                          .subject = subject,
                          .size = file.size,
                          .algorithm = file.sha256.empty() ? HashAlgorithm::sha1 : HashAlgorithm::sha256,
                          .hash = file.checksum(),
                          .target = blob};
  if (const auto failure = download_checked(http_, download, options)) explain(*failure, subject);
}

void RemoteRepository::explain(const HttpResult& result, std::string_view subject) const {
  if (result.certificate_failure) {
    fail("{}: cannot trust {} ({}); set SSL_CERT_FILE to your network's certificates", subject, endpoint_,
         result.failure);
  }
  if (!result.failure.empty()) {
    fail("{}: cannot download from {} ({}); check the network and any proxy, then run again to resume",
         subject, endpoint_, result.failure);
  }
  const std::string_view token =
      http_.has_token() ? "check that HF_TOKEN is valid and gives access" : "set HF_TOKEN";
  if (result.error_code == "GatedRepo") {
    fail("{0}: the model is gated; accept its terms at {1}/{0}, and {2}", repository_, endpoint_, token);
  }
  // The hub answers 401 for a model that does not exist, so as not to reveal private ones.
  if (result.status == 401 || result.status == 404) {
    fail("{}: not found on the hub (HTTP {}); check the name, and for a private model {}", subject,
         result.status, token);
  }
  if (result.status == 403)
    fail("{}: the hub refuses access (HTTP 403); check the name, and {}", subject, token);
  fail("{}: the hub answered HTTP {}; try again later", subject, result.status);
}

}  // namespace isotone
