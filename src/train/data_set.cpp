#include "train/data_set.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/digest.h"
#include "system/streams.h"
#include "train/random.h"

namespace isotone::training {
namespace {

struct Entry {
  uint64_t key = 0;  // as good as random, and the same for copies
  TokenExample example;
};

uint64_t key_of(const TokenExample& example, uint64_t seed) {
  for (const TokenSequence& sequence : example) {
    for (const int32_t id : sequence.ids) seed = Random(seed, id).next();
    for (const int32_t position : sequence.learned) seed = Random(seed, position).next();
  }
  return seed;
}

}  // namespace

DataSet read_data_set(const std::string& path, const TokenTrainer& trainer) {
  const Settings& settings = trainer.config().values();
  const std::string text = read_saved_text(path);
  const std::string name = path == "-" ? "standard input" : path;
  DataSet data;
  std::vector<Entry> entries;
  Digest digest(HashAlgorithm::sha256);
  int64_t number = 0;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    // A JSON string cannot hold a bare CR, so that ends a line too.
    end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string_view line = std::string_view(text).substr(start, end - start);
    const std::string where = fmt::format("{}, line {}", name, ++number);
    const size_t first = line.find_first_not_of(" \t");
    if (first == std::string_view::npos) continue;
    if (entries.empty() && (line[first] == '[' || line.substr(first) == "{")) {
      fail(
          "{}: this is not JSON Lines; put one whole example on each line, as `jq -c '.[]'` does with a list",
          where);
    }
    Entry& entry = entries.emplace_back();
    bool parsed = false;
    try {
      const Example example = parse_example(line, where);
      parsed = true;
      data.has_messages = data.has_messages || !example.messages.empty();
      entry.example = trainer.tokenize(example);
    } catch (const Error& error) {
      fail("{}{}", parsed ? where + ": " : "", error.what());
    }
    digest.add(fmt::format("{}\n", key_of(entry.example, 0)));
    entry.key = key_of(entry.example, settings.train_seed.value_or(0));
  }
  if (entries.empty()) fail("{}: there are no examples; put one JSON object on each line", name);
  data.digest = digest.finish();

  std::stable_sort(entries.begin(), entries.end(),
                   [](const Entry& a, const Entry& b) { return a.key < b.key; });
  auto held = static_cast<size_t>(static_cast<double>(entries.size()) * settings.held_out_share + 1e-9);
  while (held > 0 && entries[held - 1].key == entries[held].key) --held;
  for (size_t i = 0; i < entries.size(); ++i) {
    (i < held ? data.held_out : data.learned).push_back(std::move(entries[i].example));
  }
  return data;
}

}  // namespace isotone::training
