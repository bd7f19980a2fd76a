// The routes that describe the server.
#include <fmt/chrono.h>

#include "server/routes.h"

namespace isotone::server {
namespace {

struct Listed {
  std::string name;
  std::string_view task;
  int context = 0;
  std::string parent;  // of an adapter
};

std::vector<Listed> served_models(const Models& models) {
  std::vector<Listed> all;
  if (const auto& one = models.generator) all.push_back({one->name, "generate", one->model.info().context});
  if (const auto& one = models.embedder) all.push_back({one->name, "embed", one->model.context()});
  if (const auto& one = models.reranker) all.push_back({one->name, "rerank", one->model.context()});
  for (const std::string& name : models.adapters ? models.adapters->names() : std::vector<std::string>()) {
    if (name != all[0].name) all.push_back({name, "generate", all[0].context, all[0].name});
  }
  return all;
}

// With the fields of both OpenAI and Anthropic, who share the route.
JsonText model_json(const Listed& model, int64_t started) {
  return object({{"id", model.name},
                 {"object", "model"},
                 {"created", started},
                 {"owned_by", "isotone"},
                 {"type", "model"},
                 {"display_name", model.name},
                 {"created_at", fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(started))},
                 {"lifecycle", "active"},
                 {"task", model.task},
                 {"parent", text_or_null(model.parent)},
                 {"max_model_len", model.context},
                 {"max_input_tokens", model.context}});
}

}  // namespace

void list_models(Call& call) {
  const std::vector<Listed> models = served_models(call.site.models);
  JsonText data = list();
  for (const Listed& model : models) data.push(model_json(model, call.site.started));
  call.reply(object({{"object", "list"},
                     {"data", data},
                     {"has_more", false},
                     {"first_id", models.front().name},
                     {"last_id", models.back().name}}));
}

// An unknown name stands for the first model.
void describe_model(Call& call) {
  const std::vector<Listed> models = served_models(call.site.models);
  const Listed* chosen = &models.front();
  for (const Listed& model : models) {
    const std::string ending =
        model.parent.empty() ? model.name.substr(model.name.rfind('/') + 1) : "/" + model.name;
    if (call.request().path.ends_with(ending)) chosen = &model;
  }
  call.reply(model_json(*chosen, call.site.started));
}

void health(Call& call) { call.reply(object({{"status", "ok"}})); }

void metrics(Call& call) {
  const auto& generator = call.site.models.generator;
  call.respond(
      {.type = "text/plain; version=0.0.4; charset=utf-8",
       .body = call.site.metrics.text(call.site.workers.load(), generator ? &generator->model : nullptr)});
}

}  // namespace isotone::server
