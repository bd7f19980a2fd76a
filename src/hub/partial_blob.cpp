#include "hub/partial_blob.h"

#include "base/fail.h"
#include "system/mapped_file.h"

namespace isotone {

PartialBlob::PartialBlob(const HubFile& file, std::filesystem::path blob)
    : file_(file),
      blob_(std::move(blob)),
      path_(blob_.string() + ".incomplete"),
      output_(path_),
      checksum_(file) {
  read_existing();
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(path_, unknown);
  const auto needed = static_cast<uintmax_t>(file_.size - size_);
  // Some network file systems report no capacity at all.
  if (!unknown && space.capacity > 0 && space.free < needed) {
    fail("{}: needs {} MB more, but the disk of {} has {} MB free; make room or set HF_HUB_CACHE", file_.path,
         needed / 1'000'000 + 1, blob_.parent_path().string(), space.free / 1'000'000);
  }
}

void PartialBlob::read_existing() {
  if (std::filesystem::file_size(path_) > static_cast<uintmax_t>(file_.size)) output_.clear();
  // In slices, so that gigabytes do not stay resident.
  constexpr size_t kSlice = 16 << 20;
  const MappedFile existing(path_);
  for (size_t at = 0; at < existing.bytes().size(); at += kSlice) {
    const std::string_view slice = existing.text().substr(at, kSlice);
    checksum_.add(slice);
    existing.release(existing.bytes().subspan(at, slice.size()));
  }
  size_ = std::ssize(existing.bytes());
}

void PartialBlob::append(std::string_view bytes) {
  output_.append(bytes);
  checksum_.add(bytes);
  size_ += std::ssize(bytes);
}

void PartialBlob::clear() {
  output_.clear();
  checksum_ = Checksum(file_);
  size_ = 0;
}

bool PartialBlob::publish_if_sound() {
  if (checksum_.finish() != file_.checksum()) {
    clear();
    return false;
  }
  output_.publish_as(blob_);
  return true;
}

}  // namespace isotone
