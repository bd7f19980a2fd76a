// A download in progress: BLOB.incomplete, with the hash of what it holds so far.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "hub/checksum.h"
#include "hub/listing.h"
#include "system/appended_file.h"

namespace isotone {

class PartialBlob {
 public:
  // Takes over what an earlier run left. Throws when the disk has no room for the rest.
  PartialBlob(const HubFile& file, std::filesystem::path blob);

  int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  // Renames the file to the blob when its checksum is right, and otherwise empties it.
  bool publish_if_sound();

 private:
  void read_existing();

  const HubFile& file_;
  std::filesystem::path blob_;
  std::string path_;
  AppendedFile output_;
  Checksum checksum_;
  int64_t size_ = 0;
};

}  // namespace isotone
