#include "hub/http.h"

#include <array>
#include <cctype>
#include <exception>

#include "base/fail.h"
#include "hub/libcurl.h"

namespace isotone {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kMostRedirects = 10;
constexpr long kBufferBytes = 512 << 10;

long status_of(CURL* curl) {
  long status = 0;
  Libcurl::load().easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

std::string header_of(CURL* curl, const char* name) {
  curl_header* header = nullptr;
  return Libcurl::load().easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                            : "";
}

struct Transfer {
  CURL* curl;
  const HttpClient::OnBody& on_body;
  std::exception_ptr thrown;  // an exception cannot pass through libcurl
  bool refused = false;       // the body was that of an error, and was cut off
};

size_t receive(char* bytes, size_t /*one*/, size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const long status = status_of(transfer.curl);
  transfer.refused = status != 200 && status != 206;
  if (transfer.refused) return 0;
  try {
    transfer.on_body({bytes, count}, status == 200);
    return count;
  } catch (...) {
    transfer.thrown = std::current_exception();
    return 0;
  }
}

}  // namespace

struct HttpClient::Handles {
  template <class Value>
  void set(CURLoption option, Value value) {
    if (Libcurl::load().easy_setopt(curl.get(), option, value) != CURLE_OK) {
      fail("libcurl refuses option {}; downloads need libcurl 7.85 or later", static_cast<int>(option));
    }
  }

  std::array<char, CURL_ERROR_SIZE> error{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers{nullptr, Libcurl::load().slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl{Libcurl::load().easy_init(), Libcurl::load().easy_cleanup};
};

HttpClient::HttpClient(const HubSettings& settings) : handles_(std::make_unique<Handles>()) {
  if (!handles_->curl) fail("libcurl could not start");
  if (const std::string token = settings.read_token(); !token.empty()) {
    handles_->headers.reset(
        Libcurl::load().slist_append(nullptr, ("Authorization: Bearer " + token).c_str()));
    handles_->set(CURLOPT_HTTPHEADER, handles_->headers.get());
  }
  if (!settings.certificate_file.empty()) handles_->set(CURLOPT_CAINFO, settings.certificate_file.c_str());
  if (!settings.certificate_folder.empty())
    handles_->set(CURLOPT_CAPATH, settings.certificate_folder.c_str());
  handles_->set(CURLOPT_PROTOCOLS_STR, settings.endpoint.starts_with("https:") ? "https" : "http,https");
  handles_->set(CURLOPT_FOLLOWLOCATION, 1L);
  handles_->set(CURLOPT_MAXREDIRS, kMostRedirects);
  handles_->set(CURLOPT_USERAGENT, "isotone");
  handles_->set(CURLOPT_NOSIGNAL, 1L);
  handles_->set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  handles_->set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  handles_->set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(settings.stall_seconds));
  handles_->set(CURLOPT_BUFFERSIZE, kBufferBytes);
  handles_->set(CURLOPT_ERRORBUFFER, handles_->error.data());
  handles_->set(CURLOPT_WRITEFUNCTION, receive);
}

HttpClient::~HttpClient() = default;

bool HttpClient::has_token() const { return handles_->headers != nullptr; }

HttpResult HttpClient::get(const std::string& url, int64_t offset, const OnBody& on_body) {
  CURL* curl = handles_->curl.get();
  Transfer transfer{curl, on_body};
  handles_->set(CURLOPT_URL, url.c_str());
  handles_->set(CURLOPT_RANGE, offset > 0 ? fmt::format("{}-", offset).c_str() : nullptr);
  handles_->set(CURLOPT_WRITEDATA, &transfer);
  const CURLcode code = Libcurl::load().easy_perform(curl);
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);

  HttpResult result{
      .status = status_of(curl),
      .certificate_failure = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE,
      .error_code = header_of(curl, "X-Error-Code"),
      .link = header_of(curl, "Link")};
  if (code != CURLE_OK && !transfer.refused) {
    result.failure =
        handles_->error[0] != '\0' ? handles_->error.data() : Libcurl::load().easy_strerror(code);
    std::erase(result.failure, '\n');
  }
  return result;
}

std::string escape_url_path(std::string_view path) {
  std::string escaped;
  for (const char c : path) {
    const auto byte = static_cast<unsigned char>(c);
    const bool safe = (byte < 0x80 && std::isalnum(byte) != 0) ||
                      std::string_view("/-._~").find(c) != std::string_view::npos;
    escaped += safe ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace isotone
