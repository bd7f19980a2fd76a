#include "base/json.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace isotone {
namespace {

TEST(Json, IsReadAsTheLibraryReadsIt) {
  for (const char* text :
       {R"({"b": [1, -2, 0.5, 1e2, 18446744073709551615], "a": {"": null}, "c": [[], {}]})",
        R"({"b": 1, "a": true, "b": {"b": "\u00e9", "b": []}})", "7", R"("text")"}) {
    EXPECT_EQ(parse_json(text, "text").dump(), Json::parse(text).dump());
  }
}

TEST(Json, AnObjectMayHaveVeryManyKeys) {
  constexpr int kKeys = 100'000;
  std::string text = "{";
  for (int key = kKeys; key > 0; --key) text += '"' + std::to_string(key) + "\": 0, ";
  const Json object = parse_json(text + R"("100000": 1})", "text");
  EXPECT_EQ(object.size(), kKeys);
  EXPECT_EQ(object.front(), 1);
}

}  // namespace
}  // namespace isotone
