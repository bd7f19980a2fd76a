#include "engine/reply/argument_grammar.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "text/json_string.h"
#include "text/reply/value_reader.h"

namespace isotone {
namespace {

using grammar::choice;
using grammar::Expression;
using grammar::literal;
using grammar::Member;
using grammar::Schema;
using grammar::sequence;
using grammar::whitespace;

using Alternatives = std::vector<Expression>;

// Arrays and objects beyond these limits must be JSON, which the parser reads as well. That ends recursion.
constexpr int kDeepestContainer = 4;
constexpr int kMostContainers = 100;

void add_python_constants(const Schema& schema, Alternatives& alternatives) {
  for (const auto& [json, python] : {std::pair{"true", "True"}, {"false", "False"}, {"null", "None"}}) {
    if (schema.accepts(json)) alternatives.push_back(literal(python));
  }
}

bool alphabetical(const Member& a, const Member& b) {
  return std::lexicographical_compare(
      a.name.begin(), a.name.end(), b.name.begin(), b.name.end(),
      [](unsigned char x, unsigned char y) { return std::tolower(x) < std::tolower(y); });
}

Expression any_python_string() {
  const Expression run = grammar::text({.without = {"'", "\\"}});
  Alternatives escapes;
  for (const char c : std::string_view("\\'\"nrt")) escapes.push_back(literal(std::string{'\\', c}));
  return sequence({run, grammar::zero_or_more(sequence({choice(std::move(escapes)), run})), literal("'")});
}

class Arguments {
 public:
  Arguments(const CallStyle& style, const Markup& markup, grammar::SharedBudget& budget)
      : style_(style),
        markup_(markup),
        budget_(budget),
        tags_(style.notation == Notation::tags),
        python_(style.notation == Notation::python),
        separator_(tags_ ? sequence({}) : markup.pattern(", ")) {}

  // The members of an object, and what closes it.
  std::optional<Expression> object(const Schema& schema, int depth) {
    const bool sorted = style_.notation == Notation::braces;
    Alternatives forms;
    for (std::vector<Member>& members : schema.objects()) {
      if (sorted) std::stable_sort(members.begin(), members.end(), alphabetical);
      std::vector<grammar::ListItem> items;
      for (const Member& member : members) items.push_back({entry(member, depth), member.required});
      forms.push_back(grammar::list(items, separator_));
      // Models also like to give what is required first, and could then not go back for the rest.
      const auto is_required = [](const grammar::ListItem& item) { return item.required; };
      if (depth == 0 && !sorted && !std::is_partitioned(items.begin(), items.end(), is_required)) {
        std::stable_partition(items.begin(), items.end(), is_required);
        forms.push_back(grammar::list(items, separator_));
      }
    }
    if (forms.empty()) return std::nullopt;
    const std::string closer = tags_ ? style_.tags.end : python_ && depth == 0 ? ")" : "}";
    return sequence({choice(std::move(forms)), markup_.exactly(closer)});
  }

 private:
  Expression entry(const Member& member, int depth) {
    member.value.count_use(budget_, 1000 + 2 * member.name.size());
    if (tags_) {
      return sequence({markup_.exactly(style_.tags.open), literal(member.name + style_.tags.assign + '\n'),
                       tagged_value(member.value), whitespace()});
    }
    const std::string quoted = json_string(member.name);
    const bool bare = is_bare_key(member.name);
    Expression key = literal((bare ? member.name : quoted) + (python_ ? '=' : ':'));
    if (python_ && depth > 0) {
      key = choice({literal(quoted + ": "), literal((bare ? '\'' + member.name + '\'' : quoted) + ": ")});
    }
    return sequence({key, value(member.value, depth + 1)});
  }

  Expression tagged_value(const Schema& schema) const {
    const std::string& close = style_.tags.close;
    Alternatives values;
    if (const auto string = schema.raw_string('\n' + close, {close}, &budget_)) values.push_back(*string);
    if (const auto line = schema.raw_string(close, {"\n"}, &budget_)) values.push_back(*line);
    if (const auto other = schema.json_except_strings()) {
      Alternatives others{*other};
      add_python_constants(schema, others);
      values.push_back(
          sequence({choice(std::move(others)), grammar::optional(literal("\n")), literal(close)}));
    }
    if (values.empty()) fail_usage("a parameter has no value that can stand before {}", close);
    return choice(std::move(values));
  }

  std::optional<Expression> string(const Schema& schema) {
    if (python_ && schema.allows_any_string()) {
      if (!python_string_) python_string_ = any_python_string();
      return sequence({literal("'"), python_string_});
    }
    const std::string quote = python_ ? "'" : style_.quote;
    const auto text =
        python_ ? schema.raw_string("", {quote, "\\"}, &budget_) : schema.raw_string("", {quote}, &budget_);
    if (!text) return std::nullopt;
    return sequence({markup_.exactly(quote), *text, markup_.exactly(quote)});
  }

  // In the style's own notation, or as JSON.
  Expression value(const Schema& schema, int depth) {
    Alternatives values{schema.json()};
    if (python_) add_python_constants(schema, values);
    if (const auto text = string(schema)) values.push_back(*text);
    const auto may_nest = [&] { return depth <= kDeepestContainer && containers_++ < kMostContainers; };
    if (schema.json_object() && may_nest()) {
      if (const auto members = object(schema, depth)) values.push_back(sequence({literal("{"), *members}));
    }
    for (const Schema& items : schema.list_items()) {
      if (!may_nest()) break;
      items.count_use(budget_, 1000);
      const Expression item = value(items, depth + 1);
      values.push_back(
          sequence({literal("["), item, grammar::zero_or_more(sequence({separator_, item})), literal("]")}));
    }
    return choice(std::move(values));
  }

  const CallStyle& style_;
  const Markup& markup_;
  grammar::SharedBudget& budget_;
  bool tags_;
  bool python_;
  Expression separator_;
  Expression python_string_;  // made at first use
  int containers_ = 0;
};

}  // namespace

std::optional<Expression> argument_grammar(const Schema& schema, const CallStyle& style, const Markup& markup,
                                           grammar::SharedBudget& budget) {
  return style.notation == Notation::json ? schema.json_object()
                                          : Arguments(style, markup, budget).object(schema, 0);
}

void add_parameter_types(const Schema& schema, ToolShape& tool, grammar::SharedBudget& budget) {
  std::map<std::string, std::vector<Schema>> values;
  for (const std::vector<Member>& members : schema.objects()) {
    for (const Member& member : members) values[member.name].push_back(member.value);
  }
  for (const auto& [name, forms] : values) {
    ParameterType type{.string = false, .other = false};
    for (const Schema& value : forms) {
      value.count_use(budget, 0);
      type.string = type.string || value.raw_string("", {}, &budget);
      type.other = type.other || value.json_except_strings();
    }
    type.accepts = [all = forms](std::string_view json) {
      return std::any_of(all.begin(), all.end(), [&](const Schema& value) { return value.accepts(json); });
    };
    tool.parameters[name] = std::move(type);
  }
}

}  // namespace isotone
