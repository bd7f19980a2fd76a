#include "hub/checksum.h"

#include <openssl/evp.h>

#include <array>

#include "base/fail.h"

namespace isotone {

Checksum::Checksum(const HubFile& file) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const bool large = !file.sha256.empty();
  if (!context_ || EVP_DigestInit_ex(context_.get(), large ? EVP_sha256() : EVP_sha1(), nullptr) != 1) {
    fail("{}: cannot be checked, because OpenSSL offers no {}", file.path, large ? "SHA-256" : "SHA-1");
  }
  if (!large) add(fmt::format("blob {}{}", file.size, '\0'));
}

void Checksum::add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Checksum::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
  std::string text;
  for (unsigned i = 0; i < size; ++i) text += fmt::format("{:02x}", digest[i]);
  return text;
}

}  // namespace isotone
