#include "text/chat/outline.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/json.h"

namespace isotone {
namespace {

// Each member or item becomes its outline.
Json outlines(Json schemas);

// Everything is moved, because a copy at each level would take the schema's size times its depth.
Json outline(Json schema) {
  if (!schema.is_object()) return schema.is_boolean() ? std::move(schema) : Json::object();
  constexpr size_t kKeptKeywords = 12;
  Json::object_t kept;
  kept.reserve(kKeptKeywords);  // growing would copy
  for (auto& [key, value] : schema.get_ref<Json::object_t&>()) {
    const bool is_local = value.is_string() && value.get_ref<const std::string&>().starts_with('#');
    if (key == "type" || key == "enum" || key == "const" || (key == "required" && value.is_array()) ||
        (key == "$ref" && is_local)) {
      kept[key] = std::move(value);
    } else if (key == "properties" || key == "$defs" || key == "definitions" || key == "allOf") {
      kept[key] = outlines(std::move(value));
    } else if (key == "anyOf" || key == "oneOf") {
      kept["anyOf"] = outlines(std::move(value));
    } else if ((key == "items" && !schema.contains("prefixItems")) ||
               (key == "additionalProperties" && !schema.contains("patternProperties"))) {
      kept[key] = outline(std::move(value));
    }
  }
  return kept;
}

Json outlines(Json schemas) {
  if (!schemas.is_structured()) return schemas;
  for (Json& schema : schemas) schema = outline(std::move(schema));
  return schemas;
}

}  // namespace

std::string schema_outline(std::string_view schema) { return outline(parse_json(schema, "a schema")).dump(); }

}  // namespace isotone
