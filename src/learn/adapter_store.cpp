#include <algorithm>
#include <filesystem>
#include <set>

#include "base/fail.h"
#include "formats/field.h"
#include "learn/plain_adapter.h"
#include "learn/store_state.h"

namespace isotone {
namespace {

namespace fs = std::filesystem;
using learn::Head;
using learn::LearnedFolder;
using learn::PlainAdapter;

constexpr size_t kLongestName = 128;
constexpr std::string_view kGguf = ".gguf";

bool is_name(std::string_view name) {
  const auto is_plain = [](char c) { return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z'); };
  return !name.empty() && name.size() <= kLongestName && is_plain(name[0]) && !name.ends_with(kGguf) &&
         std::ranges::all_of(name, [&](char c) { return is_plain(c) || c == '.' || c == '_' || c == '-'; });
}

[[noreturn]] void fail_to_find(const std::string& name) { fail_usage("there is no adapter {}", name); }

}  // namespace

LearnedFolder AdapterStore::State::folder_of(const std::string& name) const {
  if (!is_name(name)) {
    fail_usage(
        "\"{}\" cannot name an adapter; use up to {} ASCII letters, digits, dots, hyphens and underscores, "
        "beginning with a letter or digit and not ending in .gguf",
        printable(name), kLongestName);
  }
  return {path, name};
}

LearnedFolder AdapterStore::State::learned(const std::string& name) const {
  LearnedFolder folder = folder_of(name);
  if (folder.exists()) return folder;
  if (!PlainAdapter::find(path, name)) fail_to_find(name);
  fail_usage("adapter {} was not learned here, so it has no versions or examples; change its files instead",
             name);
}

std::optional<Adapter> AdapterStore::State::version(const LearnedFolder& folder, const Head& head,
                                                    int number) {
  if (number == 0) return std::nullopt;
  const std::string name = fmt::format("{}@{}", folder.name(), number);
  return loaded.get(name, head.id, [&] {
    return Adapter(folder.record(head, number).config, folder.coder(head, number).reconstruction(), name);
  });
}

auto AdapterStore::State::known_of(const LearnedFolder& folder, const Head& head) -> std::shared_ptr<Known> {
  const std::lock_guard lock(mutex);
  std::shared_ptr<Known>& kept = known[folder.name()];
  if (!kept || kept->id != head.id) kept = std::make_shared<Known>(head.id, folder.examples_path());
  return kept;
}

std::shared_ptr<learn::ExampleLog> AdapterStore::State::log(const LearnedFolder& folder, const Head& head) {
  const std::shared_ptr<Known> kept = known_of(folder, head);
  return {kept, &kept->log};
}

std::vector<AdapterVersion> AdapterStore::State::versions(const LearnedFolder& folder, const Head& head) {
  const std::shared_ptr<Known> kept = known_of(folder, head);
  const std::lock_guard lock(kept->mutex);
  for (auto read = static_cast<int>(kept->versions.size()); read < head.latest; ++read)
    kept->versions.push_back(folder.record(head, read + 1).version);
  return {kept->versions.begin(), kept->versions.begin() + head.latest};
}

learn::Selection AdapterStore::State::select(const LearnedFolder& folder, const Head& head) {
  return select_examples(log(folder, head)->keys(head), head, folder.record(head, head.current).examples);
}

AdapterHistory AdapterStore::State::history(const LearnedFolder& folder) {
  const Head head = folder.head();
  const learn::Ranges learned = folder.record(head, head.current).examples;
  AdapterHistory history{.current = head.current,
                         .examples = head.examples,
                         .set_aside = head.first_new,
                         .needed = select_fresh(log(folder, head)->keys(head), head, learned).needed,
                         .style_only = head.style_only,
                         .refused = head.refused};
  for (const auto& [first, end] : learned) history.set_aside -= end - first;
  history.versions = versions(folder, head);
  return history;
}

AdapterStore::AdapterStore(const std::string& folder) : state_(std::make_shared<State>()) {
  std::error_code error;
  if (!fs::is_directory(folder, error)) fail("{}: there is no such folder of adapters", folder);
  state_->path = folder;
}

std::vector<std::string> AdapterStore::names() const {
  std::set<std::string> found;
  std::error_code error;
  for (fs::directory_iterator entry(state_->path, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (name.ends_with(kGguf)) name.resize(name.size() - kGguf.size());
    if (contains(name)) found.insert(std::move(name));
  }
  if (error) fail("{}: cannot list the adapters: {}", state_->path, error.message());
  return {found.begin(), found.end()};
}

bool AdapterStore::contains(const std::string& name) const {
  return is_name(name) && (state_->folder_of(name).exists() || PlainAdapter::find(state_->path, name));
}

std::optional<AdapterHistory> AdapterStore::history(const std::string& name) const {
  const LearnedFolder folder = state_->folder_of(name);
  if (!folder.exists() && PlainAdapter::find(state_->path, name)) return std::nullopt;
  return folder.despite_removal([&] { return state_->history(folder); });
}

StoredAdapter AdapterStore::load(const std::string& name, std::optional<int> version) const {
  if (!state_->folder_of(name).exists() && !version) {
    const std::optional<PlainAdapter> plain = PlainAdapter::find(state_->path, name);
    if (!plain) fail_to_find(name);
    return {.adapter = state_->loaded.get(name, plain->signature(), [&] { return plain->read(); })};
  }
  const LearnedFolder folder = state_->learned(name);
  return folder.despite_removal([&] {
    const Head head = folder.head();
    const int number = version.value_or(head.current);
    return StoredAdapter{number, state_->version(folder, head, number)};
  });
}

int AdapterStore::roll_back(const std::string& name, std::optional<int> version) const {
  return state_->learned(name).roll_back(version);
}

void AdapterStore::remove(const std::string& name) const {
  state_->learned(name).remove();
  const std::lock_guard lock(state_->mutex);
  state_->known.erase(name);
}

}  // namespace isotone
