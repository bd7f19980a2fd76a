#include "engine/disk/identity.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "base/fail.h"
#include "cache/checksum.h"
#include "cache/entry_folder.h"
#include "config/config.h"
#include "engine/load/kv_choice.h"
#include "formats/checkpoint.h"
#include "formats/rdrr/manifest.h"
#include "program/kv_layout.h"
#include "program/program.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;

// Raise it with any change to the bits or the layout that a kernel or a family gives the cache.
constexpr int kArithmeticVersion = 1;

// A file's times are coarse, so one that changed this recently could change again and keep them.
constexpr int64_t kSettledNanoseconds = 2'000'000'000;

// The settings, by the start of their keys, that cannot change those bits, or do so only through the
// program and the kernel set. Any other setting counts, so a new one is safe until it is listed.
constexpr auto kIrrelevant = std::to_array<std::string_view>({"adapters",
                                                              "batching.",
                                                              "chatTemplate.",
                                                              "engine.chunk",
                                                              "engine.device",
                                                              "engine.maxSequences",
                                                              "engine.memory",
                                                              "engine.gpuMemory",
                                                              "largeWeights.enabled",
                                                              "largeWeights.lmHeadChunkRows",
                                                              "largeWeights.safetyRatio",
                                                              "engine.mixedChunk",
                                                              "engine.threads",
                                                              "generation.",
                                                              "kernelPath",
                                                              "kvcache.directory",
                                                              "kvcache.layout",
                                                              "kvcache.maxSeqLen",
                                                              "kvcache.pageSize",
                                                              "kvcache.totalPositions",
                                                              "moe.cache.",
                                                              "learning.",
                                                              "sampling.",
                                                              "speculative.",
                                                              "tokenizer."});

std::set<std::string> list_files(const Checkpoint& checkpoint) {
  std::set<std::string> files;
  for (const auto& [name, tensor] : checkpoint.tensors) files.insert(tensor.file);
  const fs::path path = checkpoint.path;
  if (checkpoint.format == Checkpoint::Format::hugging_face) {
    files.insert(path / "config.json");
  } else if (checkpoint.format == Checkpoint::Format::rdrr) {
    files.insert(path / kRdrrManifest);
    for (const RdrrFiles::Shard& shard : list_rdrr_files(checkpoint.metadata).shards)
      files.insert(path / shard.name);
  } else {
    files.insert(path);
  }
  return files;
}

Checksum content_of(const std::string& path, const FileStatus& status, EntryFolder& folder) {
  const std::string key = key_of(fmt::format("file {} {} {} {} {}", status.device, status.inode, status.bytes,
                                             status.modified, status.changed));
  const int64_t now = file_time_now();
  Checksum content{};
  if (folder.read(key, content)) {
    folder.set_time(key, now);
    return content;
  }
  content = checksum_of_file(path);
  if (file_status(path) != status) fail("{} changed while it was being loaded", path);
  try {
    if (now - status.changed > kSettledNanoseconds) folder.write(key, content, now);
  } catch (const Error&) {
    // The entries that are there can still be read, and the first that cannot be written draws the warning.
  }
  return content;
}

}  // namespace

DiskOptions describe_for_disk(const Checkpoint& checkpoint, const Program& program, const Config& config) {
  const Settings& settings = config.values();
  if (settings.cache_directory.empty()) return {};
  if (checkpoint.files)
    fail_usage("kvcache.directory knows a model by its files, and a model in memory has none");
  DiskOptions options{.folder = fs::absolute(settings.cache_directory) / "prefixes",
                      .max_bytes = int64_t{settings.cache_directory_mib} << 20,
                      .description = fmt::format("arithmetic {}\n", kArithmeticVersion)};
  for (const std::string& path : list_files(checkpoint))
    options.files.emplace_back(path, file_status(path).value_or(FileStatus()));
  for (const SettingSpec& spec : setting_specs()) {
    const auto starts = [&](std::string_view start) { return spec.key.starts_with(start); };
    if (std::none_of(kIrrelevant.begin(), kIrrelevant.end(), starts))
      options.description += fmt::format("{} {}\n", spec.key, config.value_text(spec));
  }
  // kvcache.layout may name a store.
  options.description += kv_store_name(read_kv_store(settings), DType::f16) + "\n";
  for (const Operation& operation : program.operations)
    options.description += fmt::format("{} {}\n", operation.id, kind_name(operation.action));
  // These may depend on the context.
  for (const Rotary& rotary : program.rotaries)
    options.description +=
        fmt::format("rotary {} {}\n", rotary.magnitude, fmt::join(rotary.frequencies, " "));
  return options;
}

std::string key_of(std::string_view bytes) {
  Digest digest(HashAlgorithm::sha256);
  digest.add(bytes);
  return digest.finish().substr(0, EntryFolder::kKeyDigits);
}

std::string identify(const DiskOptions& options, EntryFolder& folder) {
  std::string identity = options.description;
  for (const auto& [path, status] : options.files) {
    const Checksum content = content_of(path, status, folder);
    identity.append(reinterpret_cast<const char*>(content.data()), content.size());
  }
  return key_of(identity);
}

}  // namespace isotone
