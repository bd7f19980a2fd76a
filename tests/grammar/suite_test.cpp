// The JSON Schema Test Suite for draft 2020-12. docs/structured-output.md publishes these counts.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "base/json.h"
#include "grammar/walks.h"

namespace isotone::grammar {
namespace {

// The value with its objects' members in every order, up to a few hundred spellings.
std::vector<std::string> spellings(const Json& value) {
  constexpr size_t kMost = 200;
  if (!value.is_structured()) return {value.dump()};
  std::vector<std::vector<std::string>> parts;
  for (const auto& item : value.items()) {
    parts.push_back(spellings(item.value()));
    if (value.is_array()) continue;
    for (std::string& text : parts.back()) text = Json(item.key()).dump() + ": " + text;
  }
  if (value.is_object()) std::sort(parts.begin(), parts.end());
  std::vector<std::string> all;
  do {
    std::vector<std::string> texts = {""};
    for (const std::vector<std::string>& part : parts) {
      for (const std::string& before : std::exchange(texts, {})) {
        for (const std::string& text : part) texts.push_back(before + (before.empty() ? "" : ", ") + text);
      }
      texts.resize(std::min(texts.size(), kMost));
    }
    for (const std::string& text : texts)
      all.push_back(value.is_array() ? "[" + text + "]" : "{" + text + "}");
  } while (value.is_object() && all.size() < kMost && std::next_permutation(parts.begin(), parts.end()));
  return all;
}

TEST(SchemaSuite, NoInvalidInstanceIsAcceptedAndMostValidOnesAre) {
  const char* data = std::getenv("ISOTONE_TEST_DATA");
  const auto folder =
      std::filesystem::path(data != nullptr ? data : "../../shared/data") / "json-schema-suite";
  if (!std::filesystem::is_directory(folder)) GTEST_SKIP() << "no " << folder;
  int schemas = 0, compiled = 0, unsatisfiable = 0, valid = 0, accepted = 0, invalid = 0;
  std::string log;
  for (const auto& file : std::set<std::filesystem::path>(std::filesystem::directory_iterator(folder), {})) {
    if (file.extension() != ".json") continue;
    for (const Json& group : Json::parse(std::ifstream(file))) {
      const std::string name = file.stem().string() + ": " + group["description"].get<std::string>();
      std::optional<Schema> schema;
      const std::string error = error_of([&] { schema = Schema::parse(group["schema"].dump(), name); });
      ++schemas;
      if (!schema) {
        EXPECT_NE(error.find(": at #"), std::string::npos) << error;
        unsatisfiable += error.ends_with("satisfies the schema") ? 1 : 0;
        log += error + "\n";
        continue;
      }
      ++compiled;
      for (const Json& test : group["tests"]) {
        const std::vector<std::string> texts = spellings(test["data"]);
        const bool taken =
            std::any_of(texts.begin(), texts.end(), [&](auto& text) { return schema->accepts(text); });
        const bool is_valid = test["valid"].get<bool>();
        EXPECT_TRUE(is_valid || !taken) << name << ": " << texts[0];
        ++(is_valid ? valid : invalid);
        accepted += taken ? 1 : 0;
        if (is_valid && !taken) log += name + ": does not write " + texts[0] + "\n";
      }
      std::mt19937 random(schemas);
      if (const auto reply = random_reply(schema->json(), random, false)) {
        EXPECT_TRUE(Json::accept(*reply)) << name << ": " << *reply;
      }
    }
  }
  std::cout << compiled << " of " << schemas << " schemas compile, and " << unsatisfiable
            << " allow no value. Under them, " << accepted << " of " << valid
            << " valid instances are accepted; " << invalid << " are invalid.\n";
  EXPECT_GE(compiled, 330) << log;
  EXPECT_GE(accepted, 642) << log;
}

}  // namespace
}  // namespace isotone::grammar
