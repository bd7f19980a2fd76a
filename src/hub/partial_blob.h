// A download in progress: BLOB.incomplete, with the hash of what it holds so far.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/digest.h"
#include "hub/download.h"
#include "system/appended_file.h"

namespace isotone {

class PartialBlob {
 public:
  // Takes over what an earlier run left. Throws when the disk has no room for the rest.
  explicit PartialBlob(const Download& file);

  int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  // Renames the file to the blob when its checksum is right, and otherwise empties it.
  bool publish_if_sound();

 private:
  void read_existing();

  const Download& file_;
  std::string path_;
  AppendedFile output_;
  Digest digest_;
  int64_t size_ = 0;
};

}  // namespace isotone
