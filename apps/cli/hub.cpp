// The commands that manage the hub's cache.
#include "isotone/hub.h"

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/output.h"
#include "cli/progress_bar.h"

namespace isotone::cli {

void pull_command(const Arguments& arguments) {
  print(pull_model(arguments.text("NAME"), ProgressBar("downloading")) + "\n");
}

void list_command(const Arguments& arguments) {
  const std::vector<CachedModel> models = list_models();
  if (arguments.has("--json")) {
    std::vector<std::string> items;
    items.reserve(models.size());
    for (const CachedModel& model : models) {
      items.push_back(fmt::format(R"({{"name":{},"bytes":{},"path":{},"complete":{}}})",
                                  json_text(model.name), model.bytes, json_text(model.path), model.complete));
    }
    return print(fmt::format("[{}]\n", fmt::join(items, ",")));
  }
  if (models.empty()) return note("the cache has no models; `isotone pull owner/name` downloads one\n");
  Table rows;
  for (const CachedModel& model : models)
    rows.push_back({model.name, size_text(model.bytes), model.complete ? "" : "incomplete"});
  print(table_text(rows, "<><"));
}

void remove_command(const Arguments& arguments) {
  const std::string name = arguments.text("NAME");
  print(fmt::format("removed {}, which freed {}\n", name, size_text(remove_model(name))));
}

}  // namespace isotone::cli
