#include <nlohmann/json.hpp>

#include "base/json_member.h"
#include "c_api/call.h"
#include "c_api/handles.h"
#include "isotone/expert_cache.h"
#include "isotone/json.h"

namespace isotone::c_api {
namespace {

ExpertCache experts_of(isotone_model* model) { return ExpertCache(need(model, "model").model); }

std::vector<ExpertId> expert_ids(const isotone_expert* experts, size_t count) {
  std::vector<ExpertId> ids;
  for (const isotone_expert& one : need_items(experts, count, "experts"))
    ids.push_back({one.layer, one.expert});
  return ids;
}

}  // namespace

#pragma GCC visibility push(default)  // in a namespace, a definition does not inherit that of isotone.h
extern "C" {

isotone_status isotone_experts_status(isotone_model* model, char** status) {
  return guard([&] {
    const ExpertCache cache = experts_of(model);
    Json json = Json::parse(to_json(cache.stats()));
    json.update({{"loads_on_demand", cache.loads_on_demand()},
                 {"layers", cache.layers()},
                 {"residents", Json::array()}});
    for (const ExpertId id : cache.residents()) json["residents"].push_back({id.layer, id.expert});
    give(status, dump_json(json));
  });
}

isotone_status isotone_experts_prefetch(isotone_model* model, const isotone_expert* experts, size_t count) {
  return guard([&] { experts_of(model).prefetch(expert_ids(experts, count)); });
}

isotone_status isotone_experts_pin(isotone_model* model, const isotone_expert* experts, size_t count) {
  return guard([&] { experts_of(model).pin(expert_ids(experts, count)); });
}

isotone_status isotone_experts_unpin(isotone_model* model, const isotone_expert* experts, size_t count) {
  return guard([&] { experts_of(model).unpin(expert_ids(experts, count)); });
}

isotone_status isotone_experts_resize(isotone_model* model, int64_t bytes) {
  return guard([&] { experts_of(model).resize(bytes); });
}

isotone_status isotone_experts_clear(isotone_model* model) {
  return guard([&] { experts_of(model).clear(); });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace isotone::c_api
