#include "text/chat/outline.h"

#include <nlohmann/json.hpp>

#include "base/json.h"

namespace isotone {
namespace {

// Each member or item becomes its outline.
Json outlines(Json schemas);

Json outline(const Json& schema) {
  Json kept = Json::object();
  if (!schema.is_object()) return schema.is_boolean() ? schema : kept;
  for (const auto& [key, value] : schema.get_ref<const Json::object_t&>()) {
    const bool is_local = value.is_string() && value.get_ref<const std::string&>().starts_with('#');
    if (key == "type" || key == "enum" || key == "const" || (key == "required" && value.is_array()) ||
        (key == "$ref" && is_local)) {
      kept[key] = value;
    } else if (key == "properties" || key == "$defs" || key == "definitions" || key == "allOf") {
      kept[key] = outlines(value);
    } else if (key == "anyOf" || key == "oneOf") {
      kept["anyOf"] = outlines(value);
    } else if ((key == "items" && !schema.contains("prefixItems")) ||
               (key == "additionalProperties" && !schema.contains("patternProperties"))) {
      kept[key] = outline(value);
    }
  }
  return kept;
}

Json outlines(Json schemas) {
  if (!schemas.is_structured()) return schemas;
  for (Json& schema : schemas) schema = outline(schema);
  return schemas;
}

}  // namespace

std::string schema_outline(std::string_view schema) { return outline(parse_json(schema, "a schema")).dump(); }

}  // namespace isotone
