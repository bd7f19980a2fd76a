// The two kinds of JSON file in a learned adapter's folder.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "isotone/adapter_store.h"

namespace isotone::learn {

// Examples are numbered from 0 in order of arrival. Each range is a first and one past the last.
using Ranges = std::vector<std::pair<int, int>>;

// What is true of an adapter now. Replacing its file is what commits every change: a version above
// `latest`, or bytes after `example_bytes`, are the remains of a change that never happened.
struct Head {
  std::string id;        // tells this adapter from a deleted one of the same name
  int64_t revision = 0;  // rises with every change but new examples
  int examples = 0;
  int64_t example_bytes = 0;
  int latest = 0;
  int current = 0;
  int first_new = 0;  // an example before this is the current version's, or else set aside
  bool style_only = false;
  std::optional<Evidence> refused;
  int refused_end = 0;  // where the examples of that round ended

  // Whether a round that began from `other` still builds on the truth.
  bool continues(const Head& other) const { return id == other.id && revision == other.revision; }
};

struct VersionRecord {
  AdapterVersion version;
  std::string config;
  Ranges examples;  // that it and its ancestors were made from
};

std::string json_of(const Head& head);
std::string json_of(const VersionRecord& record);
Head read_head(const std::string& path);
VersionRecord read_version(const std::string& path);

}  // namespace isotone::learn
