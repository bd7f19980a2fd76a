// Turns a schema's JSON into subschemas. reader.cpp finds them and resolves references, and keywords.cpp
// gives each keyword its assertions.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "grammar/schema/subschema.h"

namespace isotone::grammar {

class Reader {
 public:
  // A JSON value and its place, or none.
  struct Source {
    const Json* json = nullptr;
    const Place* place = nullptr;

    explicit operator bool() const { return json != nullptr; }
  };
  using Members = std::vector<std::pair<std::string_view, Source>>;

  Reader(Document& document, Budget& budget) : document_(document), budget_(budget) {}

  void read_all(const Json& root);

  // `base` is the URI against which its references are resolved.
  const Subschema* read(Source source, std::string_view base);
  // It gets its meaning once the whole document has been seen.
  const Subschema* reference(Source uri, std::string_view base, bool dynamic);
  // One that has no JSON of its own.
  const Subschema* make(const Place* place, std::vector<Assertion> assertions);
  TextSet key_pattern(std::string_view pattern, const Place* place);
  const std::vector<Assertion>& pattern(Source pattern);
  const std::vector<Assertion>& format(Source name);

  // These refuse a value of the wrong kind.
  Source member(Source object, std::string_view name);
  Members members(Source object);
  std::vector<Source> elements(Source array);
  const std::string& text(Source source);
  Number number(Source source);
  uint32_t count(Source source);
  bool flag(Source source);

  [[noreturn]] void refuse(const Place* place, std::string_view reason);

 private:
  struct Reference {
    Subschema* holder;
    Source uri;
    std::string_view base;
    bool dynamic;
  };

  Source child(Source parent, const Json& json, std::string name);
  std::string_view identify(Source schema, std::string_view base);
  const Subschema* resolve(const Reference& reference);

  Document& document_;
  Budget& budget_;
  std::map<const Json*, const Subschema*> read_;
  std::map<std::string, Source> named_;  // resources, and anchors as resource#name
  std::map<std::string, int> dynamic_anchors_;
  std::vector<Reference> references_;
  std::map<std::string, std::vector<Assertion>> patterns_;
  std::map<std::string, std::vector<Assertion>> formats_;
};

// The assertions of a schema that is an object.
std::vector<Assertion> read_keywords(Reader& reader, Reader::Source schema, std::string_view base);

}  // namespace isotone::grammar
