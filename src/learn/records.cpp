#include "learn/records.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "base/fail.h"
#include "base/json.h"
#include "base/json_member.h"
#include "system/durable_files.h"

namespace isotone::learn {
namespace {

constexpr int kFormat = 1;

// Each lists a record's members once, for both directions.
// clang-format off
void members(Control& it, auto&& each) {
  each("examples", it.examples); each("own_loss", it.own_loss); each("shuffled_loss", it.shuffled_loss);
  each("chance", it.chance);
}

void members(Evidence& it, auto&& each) {
  each("claim", it.claim); each("verdict", it.verdict); each("trained_examples", it.trained_examples);
  each("held_out_examples", it.held_out_examples); each("held_out_before", it.held_out_before);
  each("held_out_after", it.held_out_after); each("general_base", it.general_base);
  each("general_after", it.general_after); each("control", it.control); each("scale", it.scale);
  each("seconds", it.seconds); each("curve", it.curve);
}

void members(VersionRecord& it, auto&& each) {
  AdapterVersion& version = it.version;
  each("number", version.number); each("parent", version.parent); each("created", version.created);
  each("bytes", version.bytes); each("full_bytes", version.full_bytes); each("digest", version.digest);
  each("config", it.config); each("examples", it.examples); each("evidence", version.evidence);
}

void members(Head& it, auto&& each) {
  each("id", it.id); each("revision", it.revision); each("examples", it.examples);
  each("example_bytes", it.example_bytes); each("latest", it.latest); each("current", it.current);
  each("first_new", it.first_new); each("style_only", it.style_only); each("refused_end", it.refused_end);
  each("refused", it.refused);
}
// clang-format on

template <class Value>
constexpr bool kIsRecord = std::is_same_v<Value, Control> || std::is_same_v<Value, Evidence> ||
                           std::is_same_v<Value, VersionRecord> || std::is_same_v<Value, Head>;

template <class Value>
void write(Json& json, Value& value) {
  if constexpr (kIsRecord<Value>) {
    members(value, [&](const char* key, auto& member) { write(json[key], member); });
  } else if constexpr (requires { value.has_value(); }) {
    if (value) write(json, *value);
  } else {
    json = value;
  }
}

// Half of its type's range is left, so that counting on from it cannot overflow.
template <class Count>
Count read_count(const Json& json) {
  constexpr uint64_t kMost = std::numeric_limits<Count>::max() / 2;
  if (!json.is_number_unsigned() || json.get<uint64_t>() > kMost)
    throw std::range_error("a count is out of range");
  return json.get<Count>();
}

template <class Value>
void read(const Json& json, Value& value) {
  if constexpr (kIsRecord<Value>) {
    members(value, [&](const char* key, auto& member) { read(json.at(key), member); });
  } else if constexpr (requires { value.has_value(); }) {
    if (!json.is_null()) read(json, value.emplace());
  } else if constexpr (std::is_same_v<Value, Ranges>) {
    for (const Json& range : json)
      value.emplace_back(read_count<int>(range.at(0)), read_count<int>(range.at(1)));
  } else if constexpr (std::is_same_v<Value, int> || std::is_same_v<Value, int64_t>) {
    value = read_count<Value>(json);
  } else if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(read_count<int>(json));
  } else {
    json.get_to(value);
  }
}

template <class Record>
std::string file_text(Record record) {
  Json json{{"format", kFormat}};
  write(json, record);
  return dump_json(json) + "\n";
}

template <class Record>
Record read_file(const std::string& path) {
  const Json json = parse_json(read_whole_file(path), path);
  Record record;
  try {
    if (const int format = read_count<int>(json.at("format")); format != kFormat)
      fail("{}: has format {}, but this version of Isotone reads {}", path, format, kFormat);
    read(json, record);
  } catch (const Json::exception& error) {
    fail("{}: is damaged: {}", path, error.what());
  } catch (const std::range_error& error) {
    fail("{}: is damaged: {}", path, error.what());
  }
  return record;
}

bool ascend(std::initializer_list<int64_t> numbers) { return std::ranges::is_sorted(numbers); }

}  // namespace

std::string json_of(const Head& head) { return file_text(head); }

std::string json_of(const VersionRecord& record) { return file_text(record); }

Head read_head(const std::string& path) {
  auto head = read_file<Head>(path);
  if (!ascend({0, head.current, head.latest}) ||
      !ascend({0, head.first_new, head.examples, head.example_bytes}) ||
      !ascend({0, head.refused_end, head.examples})) {
    fail("{}: is damaged: its counts disagree", path);
  }
  return head;
}

VersionRecord read_version(const std::string& path) {
  auto record = read_file<VersionRecord>(path);
  bool sound = record.version.parent >= 0 && record.version.parent < record.version.number;
  int reached = 0;
  for (const auto& [first, end] : record.examples)
    sound = sound && ascend({std::exchange(reached, end), first, end});
  if (!sound) fail("{}: is damaged: its counts disagree", path);
  return record;
}

}  // namespace isotone::learn
