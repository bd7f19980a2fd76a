// Writes RDRR folders with the spellings that the sample lacks: tensorsFile, fileName and sha256.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "fixtures/scratch_model.h"
#include "formats/digest.h"
#include "tensor/matrix.h"

namespace isotone {

inline std::string hash_of(HashAlgorithm algorithm, std::string_view bytes) {
  Digest digest(algorithm);
  digest.add(bytes);
  return digest.finish();
}

class RdrrWriter {
 public:
  explicit RdrrWriter(size_t shard_bytes) : shard_bytes_(shard_bytes) {}

  // `members` are further ones of the tensor's entry, each after a comma.
  void add(const std::string& name, const std::vector<int64_t>& shape, const char* type, const Matrix& matrix,
           const std::string& members = "") {
    std::vector<std::byte> scratch;
    const std::span<const std::byte> bytes = matrix.read(0, matrix.rows(), scratch);
    std::vector<std::string> spans;
    const size_t end = data_.size() + bytes.size();
    for (size_t at = data_.size(), size = 0; at < end; at += size) {
      size = std::min(end - at, shard_bytes_ - at % shard_bytes_);
      spans.push_back(fmt::format(R"({{"shardIndex":{},"offset":{},"size":{}}})", at / shard_bytes_,
                                  at % shard_bytes_, size));
    }
    data_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    entries_.push_back(
        fmt::format(R"("{}":{{"shape":[{}],"dtype":"{}","size":{},"spans":[{}],"role":"{}"{}}})", name,
                    fmt::join(shape, ","), type, bytes.size(), fmt::join(spans, ","),
                    name.ends_with("embed_tokens.weight") ? "embedding" : "other", members));
  }

  // `members` are further ones of the manifest.
  void write(const ScratchModel& folder, const std::string& members = "") const {
    std::vector<std::string> shards;
    for (size_t index = 0; index * shard_bytes_ < data_.size(); ++index) {
      const std::string bytes = data_.substr(index * shard_bytes_, shard_bytes_);
      folder.write(fmt::format("shards/{}.bin", index), bytes);
      shards.push_back(fmt::format(R"({{"index":{0},"fileName":"shards/{0}.bin","size":{1},"hash":"{2}"}})",
                                   index, bytes.size(), hash_of(HashAlgorithm::sha256, bytes)));
    }
    folder.write("tensors.json", fmt::format("{{{}}}", fmt::join(entries_, ",")));
    folder.write(
        "manifest.json",
        fmt::format(
            R"({{"version":1,"modelId":"test","modelType":"transformer","quantization":"F32",)"
            R"("hashAlgorithm":"sha256","tensorsFile":"tensors.json","totalSize":{},"shards":[{}]{}}})",
            data_.size(), fmt::join(shards, ","), members));
  }

 private:
  size_t shard_bytes_;
  std::string data_;
  std::vector<std::string> entries_;
};

}  // namespace isotone
