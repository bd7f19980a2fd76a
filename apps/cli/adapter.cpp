// isotone adapter: looks at a folder of adapters, or changes it, even while a server uses it.
#include <fmt/chrono.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "server/adapter_json.h"
#include "server/model_choice.h"

namespace isotone::cli {
namespace {

using server::AdapterName;
using server::AdapterReport;

void list_all(const AdapterStore& store, bool json) {
  server::JsonText all = server::list();
  Table rows{{"name", "version", "examples", "state"}};
  for (const std::string& name : store.names()) {
    const AdapterReport report = server::report_on(name, store, nullptr);
    const auto& history = report.history;
    all.push(summary_json(report));
    rows.push_back({name, history ? std::to_string(history->current) : "",
                    history ? std::to_string(history->examples) : "", std::string(state_of(report).word)});
  }
  if (json) return print(all.text() + "\n");
  rows.size() == 1 ? note("there are no adapters\n") : print(table_text(rows, "<>><"));
}

std::vector<std::string> version_row(const AdapterVersion& version, bool current) {
  const Evidence& evidence = version.evidence;
  const auto& control = evidence.control;
  return {fmt::format("{}{}", current ? "* " : "", version.number),
          std::to_string(version.parent),
          fmt::format("{:%Y-%m-%d %H:%M}", fmt::gmtime(version.created)),
          std::string(server::name_of(evidence.claim)),
          std::to_string(evidence.trained_examples),
          fmt::format("{:.3f} -> {:.3f} ({})", evidence.held_out_before, evidence.held_out_after,
                      evidence.held_out_examples),
          fmt::format("{:.3f} -> {:.3f}", evidence.general_base, evidence.general_after),
          control ? fmt::format("{:.2g}", control->chance) : "",
          size_text(version.bytes)};
}

void list_versions(const AdapterStore& store, const std::string& name, bool json) {
  const AdapterReport report = server::report_on(name, store, nullptr);
  if (!report.error.empty()) throw Error(report.error);
  if (json) return print(details_json(report).text() + "\n");
  if (const auto& history = report.history) {
    Table rows{{"version", "from", "made (UTC)", "claim", "trained", "held-out loss", "general loss",
                "chance", "size"}};
    for (const AdapterVersion& version : history->versions)
      rows.push_back(version_row(version, version.number == history->current));
    if (rows.size() > 1) print(table_text(rows, ">><<><<>>"));
    print(fmt::format("{} is at version {}, with {} examples, of which {} are set aside.\n", name,
                      history->current, history->examples, history->set_aside));
  }
  print(state_of(report).sentence + "\n");
}

void export_version(const AdapterStore& store, const AdapterName& wanted, const std::string& folder) {
  const StoredAdapter stored = store.load(wanted.name, wanted.version);
  if (!stored.adapter) wrong_usage(fmt::format("{}@0 is the bare model, and has no files", wanted.name));
  stored.adapter->save(folder);
  note(fmt::format("wrote {} to {}\n", stored.adapter->name(), folder));
}

void roll_back(const AdapterStore& store, const AdapterName& wanted) {
  const int version = store.roll_back(wanted.name, wanted.version);
  note(fmt::format("{} is at version {}{}\n", wanted.name, version, version == 0 ? ", the bare model" : ""));
}

}  // namespace

void adapter_command(const Arguments& arguments) {
  const std::string action = arguments.text("ACTION");
  if (action != "list" && action != "rollback" && action != "export" && action != "delete")
    wrong_usage(fmt::format("there is no action \"{}\"; use list, rollback, export or delete", action));
  if (action != "list" && !arguments.has("NAME"))
    wrong_usage(fmt::format("{} needs an adapter's NAME", action));
  if ((action == "export") == arguments.text("--out").empty())
    wrong_usage(action == "export" ? "export needs --out FOLDER" : "only export takes --out");
  if (action != "list" && arguments.has("--json")) wrong_usage("only list takes --json");
  const AdapterName wanted = server::read_adapter_name(arguments.text("NAME"));
  if (wanted.version && (action == "list" || action == "delete"))
    wrong_usage(fmt::format("{} takes a whole adapter, without a version", action));

  const AdapterStore store(arguments.text("DIR"));
  if (action == "rollback") return roll_back(store, wanted);
  if (action == "export") return export_version(store, wanted, arguments.text("--out"));
  if (action == "delete") return store.remove(wanted.name);
  if (arguments.has("NAME")) return list_versions(store, wanted.name, arguments.has("--json"));
  list_all(store, arguments.has("--json"));
}

}  // namespace isotone::cli
