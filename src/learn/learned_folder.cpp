#include "learn/learned_folder.h"

#include <filesystem>
#include <random>

#include "base/fail.h"
#include "engine/load/adapters.h"
#include "system/durable_files.h"
#include "system/file_lock.h"
#include "system/private_files.h"

namespace isotone::learn {
namespace {

// No adapter has this name. A folder is built or taken apart there, so that it comes and goes whole.
constexpr std::string_view kBackstage = ".backstage";

void clear_backstage(const std::string& store) {
  std::error_code error;
  std::filesystem::remove_all(fmt::format("{}/{}", store, kBackstage), error);
  if (error) fail("{}/{}: cannot remove: {}", store, kBackstage, error.message());
}

void forget_refusal(Head& head) {
  head.refused.reset();
  head.refused_end = 0;
  ++head.revision;
}

}  // namespace

LearnedFolder::LearnedFolder(std::string store, std::string name)
    : store_(std::move(store)), name_(std::move(name)) {}

bool LearnedFolder::exists() const { return file_status(file(kHeadFile)).has_value(); }

void LearnedFolder::require_existence() const {
  if (!exists()) fail_usage("there is no adapter {}", name_);
}

VersionRecord LearnedFolder::record(const Head& head, int version) const {
  if (version < 0 || version > head.latest)
    fail_usage("adapter {} has no version {}; its versions go from 0 to {}", name_, version, head.latest);
  if (version == 0) return {};
  const std::string path = version_file(version, "json");
  VersionRecord found = read_version(path);
  if (found.version.number != version) fail("{}: holds version {}", path, found.version.number);
  return found;
}

DeltaCoder LearnedFolder::coder(const Head& head, int version) const {
  DeltaCoder result({.mode = DeltaOptions::Mode::quantised});
  std::vector<std::pair<std::string, std::string>> frames;  // with their paths, the newest first
  const auto naming = [](const std::string& path, auto&& work) {
    try {
      return work();
    } catch (const Error& error) {
      fail("{}: {}; roll back to an earlier version", path, error.what());
    }
  };
  while (version != 0) {
    const int parent = record(head, version).version.parent;
    const std::string path = version_file(version, "delta");
    const std::string& frame = frames.emplace_back(path, read_whole_file(path)).second;
    version = naming(path, [&] { return DeltaCoder::is_full(frame); }) ? 0 : parent;
  }
  for (; !frames.empty(); frames.pop_back())
    naming(frames.back().first, [&] { result.decode(frames.back().second); });
  return result;
}

void LearnedFolder::append(std::span<const Example> examples, std::optional<bool> style_only) const {
  std::string lines;
  for (const Example& example : examples) lines += example_json(example) + "\n";
  const int count = static_cast<int>(examples.size());
  const FileLock lock(lock_path());
  if (exists()) return write(lines, count, style_only, head());
  create(lines, count, style_only);
}

void LearnedFolder::create(const std::string& lines, int count, std::optional<bool> style_only) const {
  if (file_status(fmt::format("{}/{}", store_, name_)))
    fail_usage("the folder of adapters already has something else called {}; choose another name", name_);
  const LearnedFolder draft(store_, std::string(kBackstage));
  clear_backstage(store_);
  try {
    make_private_folder(draft.file(""));
  } catch (const Error& error) {
    fail("{}: cannot make a folder there: {}", store_, error.what());
  }
  std::random_device random;
  draft.write(lines, count, style_only, {.id = fmt::format("{:08x}{:08x}", random(), random())});
  rename_durably(fmt::format("{}/{}", store_, kBackstage), fmt::format("{}/{}", store_, name_));
}

void LearnedFolder::write(const std::string& lines, int count, std::optional<bool> style_only,
                          Head head) const {
  if (count > kMaxExamples - head.examples || std::ssize(lines) > kMaxExampleBytes - head.example_bytes) {
    fail_usage("an adapter holds at most {} examples in {} MiB, and this one has {}", kMaxExamples,
               kMaxExampleBytes >> 20, head.examples);
  }
  extend_durably(examples_path(), head.example_bytes, lines);
  head.examples += count;
  head.example_bytes += std::ssize(lines);
  if (style_only && std::exchange(head.style_only, *style_only) != *style_only) forget_refusal(head);
  replace_durably(file(kHeadFile), json_of(head));
}

std::optional<Head> LearnedFolder::conclude(const Head& began, const Outcome& outcome) const {
  const FileLock lock(lock_path());
  if (!exists()) return std::nullopt;
  Head now = head();
  if (!now.continues(began)) return std::nullopt;
  forget_refusal(now);
  if (outcome.evidence.claim == Evidence::Claim::nothing) {
    now.refused = outcome.evidence;
    now.refused_end = outcome.end;
  } else {
    VersionRecord child{.version = {.number = now.latest + 1,
                                    .parent = now.current,
                                    .created = file_time_now() / 1'000'000'000,
                                    .bytes = std::ssize(outcome.frame),
                                    .full_bytes = adapter_bytes(*outcome.adapter),
                                    .digest = outcome.adapter->digest(),
                                    .evidence = outcome.evidence},
                        .config = outcome.adapter->config(),
                        .examples = record(now, now.current).examples};
    if (child.examples.empty() || child.examples.back().second != now.first_new)
      child.examples.emplace_back(now.first_new, 0);
    now.first_new = child.examples.back().second = outcome.end;
    now.current = ++now.latest;
    replace_durably(version_file(now.latest, "delta"), outcome.frame);
    replace_durably(version_file(now.latest, "json"), json_of(child));
  }
  replace_durably(file(kHeadFile), json_of(now));
  return now;
}

int LearnedFolder::roll_back(std::optional<int> version) const {
  const FileLock lock(lock_path());
  require_existence();
  Head now = head();
  if (!version && now.current == 0)
    fail_usage("adapter {} is at version 0, the bare model, and has nothing to undo", name_);
  now.current = version ? *version : record(now, now.current).version.parent;
  coder(now, now.current);  // a damaged version must not become current
  now.first_new = now.examples;
  forget_refusal(now);
  replace_durably(file(kHeadFile), json_of(now));
  return now.current;
}

void LearnedFolder::remove() const {
  const FileLock lock(lock_path());
  require_existence();
  clear_backstage(store_);
  rename_durably(fmt::format("{}/{}", store_, name_), fmt::format("{}/{}", store_, kBackstage));
  clear_backstage(store_);
}

std::string LearnedFolder::file(std::string_view leaf) const {
  return fmt::format("{}/{}/{}", store_, name_, leaf);
}

std::string LearnedFolder::version_file(int version, std::string_view ending) const {
  return file(fmt::format("{:06}.{}", version, ending));
}

}  // namespace isotone::learn
