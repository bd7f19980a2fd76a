// The files of a repository at one commit, as the hub lists them and as the cache records them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace isotone {

struct HubFile {
  // The hash of the content, which names its blob in the cache.
  const std::string& checksum() const { return sha256.empty() ? blob_id : sha256; }

  std::string path;
  int64_t size = 0;
  std::string blob_id;   // Git's SHA-1; for a large file, that of its pointer
  std::string sha256;    // for a large file only
  std::string xet_hash;  // kept for the Python tools
};

bool is_hex(std::string_view text, size_t digits);

// The hub's answers. Errors name `source`.
std::string parse_commit(std::string_view json, std::string_view source);
std::vector<HubFile> parse_tree_page(std::string_view json, std::string_view source);

// The cache's trees/COMMIT.json. Parsing gives paths and sizes only, and no files when the text is
// damaged or of another version.
std::string format_cached_tree(const std::vector<HubFile>& files);
std::vector<HubFile> parse_cached_tree(std::string_view json);

}  // namespace isotone
