#include "convert/output.h"

#include "base/fail.h"
#include "model/family.h"

namespace isotone::convert {
namespace {

std::string written_family(const std::string& source, bool causal) {
  const Field other = TensorNames(source, "gguf").entry("written", causal ? "as" : "encoder_as");
  return other ? std::string(other.text()) : source;
}

}  // namespace

GgufFamily::GgufFamily(const std::string& source_family, bool causal)
    : name_(written_family(source_family, causal)),
      architecture_(family_file(name_)["gguf"]["type"].text()),
      names_(name_, "gguf") {}

std::string GgufFamily::key(std::string_view setting) const {
  const std::vector<Field> keys = names_.entry("keys", setting).items();
  if (keys.empty()) return {};
  const std::string_view pattern = keys[0].text();
  return pattern.starts_with("{}") ? architecture_ + std::string(pattern.substr(2)) : std::string(pattern);
}

bool GgufFamily::writes(std::string_view how) const {
  const Field flag = names_.entry("written", how);
  return flag && flag.boolean();
}

bool GgufFamily::allows(std::string_view key) const { return static_cast<bool>(names_.entry("only", key)); }

std::string GgufFamily::stem(std::string_view part, int layer) const {
  const std::vector<std::string> stems = names_.of(part, layer);
  if (stems.empty())
    fail("a {} GGUF has no tensor for this model's {}; use the model as it is", architecture_, part);
  return stems[0];
}

}  // namespace isotone::convert
