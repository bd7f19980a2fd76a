#include "formats/digest.h"

#include <openssl/evp.h>

#include <span>

#include "base/fail.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

std::string to_hex(std::span<const uint8_t> bytes) {
  std::string text;
  for (const uint8_t byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

}  // namespace

Digest::Digest(HashAlgorithm algorithm) : context_(nullptr, EVP_MD_CTX_free) {
  if (algorithm == HashAlgorithm::rdrr_blake3) return;
  const bool sha1 = algorithm == HashAlgorithm::sha1;
  context_.reset(EVP_MD_CTX_new());
  if (!context_ || EVP_DigestInit_ex(context_.get(), sha1 ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    fail("the model's files cannot be checked, because OpenSSL offers no {}", sha1 ? "SHA-1" : "SHA-256");
  }
}

void Digest::add(std::string_view bytes) {
  if (context_) {
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  } else {
    blake3_.add(bytes);
  }
}

void Digest::add(const MappedFile& file) {
  constexpr size_t kSlice = 16 << 20;
  for (size_t at = 0; at < file.bytes().size(); at += kSlice) {
    const std::string_view slice = file.text().substr(at, kSlice);
    add(slice);
    file.release(file.bytes().subspan(at, slice.size()));
  }
}

std::string Digest::finish() {
  if (!context_) return to_hex(blake3_.finish());
  std::array<uint8_t, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
  return to_hex(std::span(digest).first(size));
}

}  // namespace isotone
