// Checks a file's bytes, as they arrive, against the hash in the hub's listing.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "hub/listing.h"

struct evp_md_ctx_st;

namespace isotone {

// SHA-256 for a large file, and Git's SHA-1 of a blob for any other.
class Checksum {
 public:
  explicit Checksum(const HubFile& file);

  void add(std::string_view bytes);
  // In hexadecimal. Nothing may be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace isotone
