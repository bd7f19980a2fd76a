#include "hub/partial_blob.h"

#include "base/fail.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

Digest start_digest(const Download& file) {
  Digest digest(file.algorithm);
  if (file.algorithm == HashAlgorithm::sha1) digest.add(fmt::format("blob {}{}", file.size, '\0'));
  return digest;
}

}  // namespace

PartialBlob::PartialBlob(const Download& file)
    : file_(file), path_(file.target.string() + ".incomplete"), output_(path_), digest_(start_digest(file)) {
  read_existing();
  std::error_code unknown;
  const std::filesystem::space_info space = std::filesystem::space(path_, unknown);
  const auto needed = static_cast<uintmax_t>(file_.size - size_);
  // Some network file systems report no capacity at all.
  if (!unknown && space.capacity > 0 && space.free < needed) {
    fail("{}: needs {} MB more, but the disk of {} has {} MB free; make room or set {}", file_.name,
         needed / 1'000'000 + 1, file_.target.parent_path().string(), space.free / 1'000'000,
         file_.cache_variable);
  }
}

void PartialBlob::read_existing() {
  if (std::filesystem::file_size(path_) > static_cast<uintmax_t>(file_.size)) output_.clear();
  const MappedFile existing(path_);
  digest_.add(existing);
  size_ = std::ssize(existing.bytes());
}

void PartialBlob::append(std::string_view bytes) {
  output_.append(bytes);
  digest_.add(bytes);
  size_ += std::ssize(bytes);
}

void PartialBlob::clear() {
  output_.clear();
  digest_ = start_digest(file_);
  size_ = 0;
}

bool PartialBlob::publish_if_sound() {
  if (digest_.finish() != file_.hash) {
    clear();
    return false;
  }
  output_.publish_as(file_.target);
  return true;
}

}  // namespace isotone
