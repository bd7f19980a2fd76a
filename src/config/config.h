// Settings as they are gathered from their sources, each checked against the schema.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "config/schema.h"

namespace isotone {

// A later call wins. An unknown key or a bad value throws a usage error that names `source`.
class Config {
 public:
  // `text` is a JSON object, with or without the `runtime` and `inference` wrappers.
  void read_json(std::string_view text, std::string_view source);
  // `value` is JSON, a bare word, or ids separated by commas.
  void set(std::string_view key, std::string_view value, std::string_view source);
  // Like set(), but gives way to anything already set.
  void set_default(std::string_view key, std::string_view value, std::string_view source);

  const Settings& values() const { return values_; }
  std::string value_text(const SettingSpec& spec) const;  // as JSON
  std::string source_of(std::string_view key) const;      // "default" if nothing set it

  // The keys that were set and do nothing.
  std::vector<std::string> keys_without_effect(bool on_gpu) const;

 private:
  void apply(const std::string& key, const Json& value, std::string_view source);

  Settings values_;
  std::map<std::string, std::string, std::less<>> sources_;
  std::vector<std::string> inert_;
};

}  // namespace isotone
