#include "server/model_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "server/http.h"
#include "server/request_limits.h"

namespace isotone::server {
namespace {

template <class Number>
bool parse(std::string_view text, Number& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

// `part` is NAME[@VERSION][:WEIGHT].
void add_part(std::string_view part, const Field& model, const Models& models, ModelChoice& choice) {
  const size_t colon = std::min(part.find(':'), part.size());
  const std::string name(part.substr(0, std::min(colon, part.find('@'))));
  if (!models.adapters->contains(name)) {
    throw HttpError(
        404,
        fmt::format("there is no model or adapter \"{}\"; use \"{}\", or another name from /v1/models",
                    excerpt(name), models.generator->name),
        "model", "model_not_found");
  }
  float weight = 1;
  if (colon < part.size() && !(parse(part.substr(colon + 1), weight) && std::isfinite(weight)))
    model.reject(fmt::format("has \"{}\", but a weight is a number, as in {}:0.5", excerpt(part), name));
  const StoredAdapter stored = models.adapters->load(name, read_adapter_name(part.substr(0, colon)).version);
  if (stored.adapter) choice.adapters->push_back({*stored.adapter, weight});
  choice.name += (choice.name.empty() ? "" : "+") + name;
  if (stored.version) choice.name += fmt::format("@{}", *stored.version);
  if (weight != 1) choice.name += part.substr(colon);
}

}  // namespace

AdapterName read_adapter_name(std::string_view text) {
  const size_t at = text.find('@');
  AdapterName result{.name = std::string(text.substr(0, at))};
  if (at != std::string_view::npos &&
      !(parse(text.substr(at + 1), result.version.emplace()) && result.version >= 0)) {
    throw Error(fmt::format("\"{}\": a version is a whole number, as in NAME@2", excerpt(text)),
                Error::Kind::usage);
  }
  return result;
}

ModelChoice choose_model(const Field& model, const Models& models) {
  const std::string& own = models.generator->name;
  if (!models.adapters || !model || model.text().empty() || model.text() == own) return {own};
  const std::string_view text = model.text();
  if (std::ranges::count(text, '+') >= kMaxStackedAdapters)
    model.reject(fmt::format("stacks more than {} adapters", kMaxStackedAdapters));
  ModelChoice choice{.adapters = std::vector<AdapterUse>()};
  for (size_t first = 0, end = 0; first <= text.size(); first = end + 1) {
    end = std::min(text.find('+', first), text.size());
    add_part(text.substr(first, end - first), model, models, choice);
  }
  return choice;
}

}  // namespace isotone::server
