// The hashes that model files are checked by, computed as the bytes arrive.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "formats/rdrr/blake3.h"

struct evp_md_ctx_st;

namespace isotone {

class MappedFile;

enum class HashAlgorithm { sha1, sha256, rdrr_blake3 };

class Digest {
 public:
  explicit Digest(HashAlgorithm algorithm);

  void add(std::string_view bytes);
  // Leaves little of the file in resident memory.
  void add(const MappedFile& file);
  // In hexadecimal. Nothing may be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;  // null when `blake3_` is in use
  RdrrBlake3 blake3_;
};

}  // namespace isotone
