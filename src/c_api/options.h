// The C API's JSON arguments, as the C++ API's structs. An unknown key is refused.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/json_member.h"
#include "c_api/call.h"
#include "c_api/handles.h"

namespace isotone::c_api {

// A parsed argument, and its root.
class Argument : public JsonMember {
 public:
  Argument(const char* json, const char* name);
  // NULL stands for {}.
  static Argument options(const char* json) { return {json == nullptr ? "{}" : json, "options"}; }

 private:
  std::shared_ptr<const Json> parsed_;
};

std::vector<Setting> read_settings(const JsonMember& settings);
// Reads `settings`, `config_file` and `weights`. Warnings and downloads go to the current call.
LoadOptions read_load_options(const JsonMember& options);
std::optional<std::vector<AdapterUse>> read_adapter_uses(const JsonMember& adapters,
                                                         const isotone_model& model);
// With callbacks that tell `call`.
GenerateOptions read_generate_options(const char* json, const isotone_model& model, Call& call);
std::vector<Message> read_messages(const char* json);

void give_reply(const Reply& result, char** text, char** reply);

}  // namespace isotone::c_api
