// The files that a real run left in the disk cache are edited, and a new engine meets them. The first byte
// chooses the kind of cache, and each edit is eight bytes: see Edit.
#include <algorithm>
#include <cstring>

#include "cache/entry_folder.h"
#include "formats/model_file.h"
#include "fuzz/targets/bundle.h"
#include "fuzz/targets/targets.h"
#include "fuzz/targets/zip_writer.h"
#include "isotone/model.h"
#include "system/durable_files.h"
#include "system/private_files.h"
#include "system/temporary_folder.h"

namespace isotone::fuzz {
namespace {

constexpr size_t kEntryHeaderBytes = 40;

struct Edit {
  // After the last three the checksum is repaired, as if the writer had computed nonsense.
  enum Kind : uint8_t { overwrite, resize, remove, swap, forge, forge_run, forge_all, kinds };

  uint8_t kind = overwrite;
  uint8_t entry = 0;
  uint16_t place = 0;
  std::array<char, 4> bytes{};
};

struct CacheKind {
  const char* model;
  const char* store;
};

// Each store, a window and both kinds of recurrent state.
constexpr CacheKind kCacheKinds[] = {{"granite", "f16"}, {"granite", "f32"},     {"granite", "q8"},
                                     {"granite", "q4"},  {"granite", "tiered"},  {"granite", "basis"},
                                     {"gemma3", "f16"},  {"lfm2-vision", "f16"}, {"qwen35", "f16"}};

Reply reply_with_cache(const CacheKind& kind, const std::string& folder) {
  std::vector<int32_t> prompt(140);
  for (size_t i = 0; i < prompt.size(); ++i) prompt[i] = static_cast<int32_t>(i * i % 31);
  LoadOptions options{.settings = {{"engine.threads", "1"},
                                   {"engine.device", "cpu"},
                                   {"engine.maxSequences", "1"},
                                   {"kvcache.maxSeqLen", "192"},
                                   {"kvcache.kvDtype", kind.store},
                                   {"kvcache.directory", folder}}};
  if (kind.store == std::string_view("tiered"))
    options.settings.push_back({"kvcache.tiering.hotWindow", "64"});
  // The first run is shorter, because a state is kept only where a sequence ended.
  const bool first = !file_exists(folder + "/prefixes");
  if (first) prompt.resize(prompt.size() - 2);
  return Model(std::string("fixtures/") + kind.model, options)
      .complete(prompt, {.max_tokens = 1, .temperature = 0, .logprobs = true});
}

struct SoundCache {
  std::vector<std::pair<std::string, std::string>> entries;  // names and bytes
  Reply reply;
};

const SoundCache& sound_cache(size_t kind) {
  static std::map<size_t, SoundCache> made;
  if (made.contains(kind)) return made[kind];
  SoundCache& cache = made[kind];
  const TemporaryFolder folder;
  reply_with_cache(kCacheKinds[kind], folder.path());
  for (const std::string& name : list_files(folder.path() + "/prefixes", ".prefix"))
    cache.entries.emplace_back(name, read_whole_file(folder.path() + "/prefixes/" + name));
  cache.reply = reply_with_cache(kCacheKinds[kind], folder.path());
  require(cache.reply.stats.cached_tokens > 0, "a sound cache is used");
  return cache;
}

void apply(const Edit& edit, std::string& bytes, const std::string& other) {
  const int kind = edit.kind % Edit::kinds;
  if (kind == Edit::resize) return bytes.resize(edit.place);
  if (kind == Edit::remove) return bytes.clear();
  if (kind == Edit::swap) return void(bytes = other);
  if (bytes.empty()) return;
  const size_t begin = kind == Edit::forge_all ? 0 : edit.place % bytes.size();
  const size_t count = kind == Edit::forge_all   ? bytes.size()
                       : kind == Edit::forge_run ? 256
                                                 : edit.bytes.size();
  for (size_t i = 0; i < std::min(count, bytes.size() - begin); ++i) bytes[begin + i] = edit.bytes[i % 4];
}

}  // namespace

void run_cache(std::string_view input) {
  if (input.empty()) return;
  const size_t kind = static_cast<uint8_t>(input[0]) % std::size(kCacheKinds);
  const SoundCache& sound = sound_cache(kind);
  auto entries = sound.entries;
  std::vector<bool> forged(entries.size());
  for (input.remove_prefix(1); input.size() >= sizeof(Edit); input.remove_prefix(sizeof(Edit))) {
    Edit edit;
    std::memcpy(static_cast<void*>(&edit), input.data(), sizeof edit);
    const size_t index = edit.entry % entries.size();
    apply(edit, entries[index].second, sound.entries[edit.place % entries.size()].second);
    forged[index] = edit.kind % Edit::kinds >= Edit::forge;
  }

  const TemporaryFolder folder;
  const std::string path = folder.path() + "/prefixes";
  make_private_folder(path);
  for (size_t index = 0; index < entries.size(); ++index) {
    const auto& [name, bytes] = entries[index];
    const std::span<const std::byte> whole = std::as_bytes(std::span(bytes));
    if (forged[index] && bytes.size() >= kEntryHeaderBytes) {
      EntryFolder(path, 1 << 30)
          .write(name.substr(0, EntryFolder::kKeyDigits), whole.subspan(kEntryHeaderBytes), 0);
    } else if (!bytes.empty()) {
      write_private_file(path + "/" + name, path + "/draft", {}, whole);
    }
  }
  const Reply reply = reply_with_cache(kCacheKinds[kind], folder.path());
  require(std::ranges::count(forged, true) > 0 || reply.logprobs == sound.reply.logprobs,
          "damage changes no reply");
}

Seeds cache_seeds() {
  Seeds seeds;
  for (size_t index = 0; index < std::size(kCacheKinds); ++index) {
    const auto kind = static_cast<uint8_t>(index);
    seeds.push_back(bytes_of(kind) + bytes_of(Edit{.kind = kind, .entry = kind, .place = 100, .bytes = {1}}));
  }
  return seeds;
}

}  // namespace isotone::fuzz
