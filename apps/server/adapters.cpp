// The routes under /v1/adapters.
#include <fmt/core.h>

#include <climits>

#include "server/adapter_json.h"
#include "server/examples.h"
#include "server/routes.h"
#include "system/durable_files.h"
#include "system/temporary_folder.h"

namespace isotone::server {
namespace {

const AdapterStore& store_of(const Call& call) {
  if (!call.site.models.adapters)
    throw HttpError(404, "this server keeps no adapters; start it with --adapters DIR");
  return *call.site.models.adapters;
}

// Only a server that learns changes its folder.
Learner& learner_of(const Call& call) {
  if (!call.site.learner) {
    throw HttpError(403, "this server does not change adapters; start it with --adapters DIR --learn", "",
                    "learning_off");
  }
  return *call.site.learner;
}

// The part of the path after /adapters/, up to any slash that ends it.
std::string name_in_path(const Call& call, std::string_view ending = "") {
  constexpr std::string_view kStart = "/adapters/";
  std::string_view path = call.request().path;
  path.remove_prefix(path.find(kStart) + kStart.size());
  if (path.ends_with('/')) path.remove_suffix(1);
  std::string name(path.substr(0, path.size() - ending.size()));
  if (const size_t at = name.find("%40"); at != std::string::npos) name.replace(at, 3, "@");
  return name;
}

// From here on a failure is the server's.
const std::string& existing(Call& call, const std::string& name) {
  if (!store_of(call).contains(name))
    throw HttpError(404, fmt::format("there is no adapter \"{}\"", excerpt(name)), "", "model_not_found");
  call.accepted = true;
  return name;
}

AdapterReport report(const Call& call, const std::string& name) {
  return report_on(name, store_of(call), call.site.learner.get());
}

Adapter adapter_to_export(Call& call, std::string_view ending) {
  const AdapterName wanted = read_adapter_name(name_in_path(call, ending));
  const StoredAdapter stored = store_of(call).load(existing(call, wanted.name), wanted.version);
  if (!stored.adapter) throw HttpError(400, "version 0 is the bare model, and has no files");
  return *stored.adapter;
}

}  // namespace

void list_adapters(Call& call) {
  call.accepted = true;
  JsonText data = list();
  for (const std::string& name : store_of(call).names()) {
    try {
      data.push(summary_json(report(call, name)));
    } catch (const Error&) {
      continue;  // it has just been deleted
    }
  }
  call.reply(object({{"object", "list"}, {"data", data}, {"learning", call.site.learner != nullptr}}));
}

void describe_adapter(Call& call) {
  call.reply(details_json(report(call, existing(call, name_in_path(call)))));
}

void add_examples(Call& call) {
  Learner& learner = learner_of(call);
  const std::string name = name_in_path(call, "/examples");
  if (name == call.generator().name)
    throw HttpError(400, "that is the model's name; give the adapter another");
  const PostedExamples posted = read_examples(call, learner);
  if (posted.examples.empty()) existing(call, name);
  call.accepted = true;
  learner.add(name, posted.examples, posted.style_only);
  call.reply(summary_json(report(call, name)).add("stored", posted.examples.size()));
}

void roll_back_adapter(Call& call) {
  learner_of(call);
  const std::string name = name_in_path(call, "/rollback");
  std::optional<int> version;
  if (!call.request().body.empty()) {
    version = call.body()["version"].integer(0, INT_MAX);
    call.check_fields();
  }
  store_of(call).roll_back(existing(call, name), version);
  call.reply(details_json(report(call, name)));
}

void delete_adapter(Call& call) {
  learner_of(call);
  const std::string name = name_in_path(call);
  store_of(call).remove(existing(call, name));
  call.reply(object({{"id", name}, {"object", "adapter"}, {"deleted", true}}));
}

void adapter_config(Call& call) {
  call.respond({.body = adapter_to_export(call, "/adapter_config.json").config()});
}

void adapter_weights(Call& call) {
  constexpr std::string_view kFile = "/adapter_model.safetensors";
  const Adapter adapter = adapter_to_export(call, kFile);
  const TemporaryFolder folder;
  adapter.save(folder.path());
  call.respond(
      {.type = "application/octet-stream", .body = read_whole_file(folder.path() + std::string(kFile))});
}

}  // namespace isotone::server
