// Everything but the tokens that decides the bits of a prefix. It is the root of every key on disk.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "system/private_files.h"

namespace isotone {

struct Checkpoint;
class Config;
class EntryFolder;
struct Program;

// Copying this much to or from the disk holds up the next step for a few milliseconds.
constexpr int64_t kDiskBatchBytes = 32 << 20;

struct DiskOptions {
  std::string folder;  // empty for no disk cache
  int64_t max_bytes = 0;
  std::vector<std::pair<std::string, FileStatus>> files;  // the model's, as they were when it was read
  std::string description;                                // of its program and numerics
  double read_ms_per_byte = 0;                            // to assume until it is measured; 0 for none
};

// `program` has every setting applied.
DiskOptions describe_for_disk(const Checkpoint& checkpoint, const Program& program, const Config& config);

// A key of EntryFolder. Unlike a checksum, it cannot be forged by a prompt made for the purpose.
std::string key_of(std::string_view bytes);

// Reads each of the model's files once; `folder` then remembers its checksum for as long as the file is
// untouched. Throws if a file has changed since the model was read.
std::string identify(const DiskOptions& options, EntryFolder& folder);

}  // namespace isotone
