#include "engine/reply/reply_grammar.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "engine/reply/argument_grammar.h"
#include "grammar/budget.h"
#include "text/chat/outline.h"
#include "text/reply/pattern.h"

namespace isotone {
namespace {

using grammar::choice;
using grammar::Expression;
using grammar::optional;
using grammar::sequence;
using grammar::whitespace;
using Mode = ToolChoice::Mode;

constexpr std::string_view kNoArguments = R"({"type": "object", "additionalProperties": false})";

class Composer {
 public:
  Composer(const GenerateOptions& options, ReplySyntax& syntax, const grammar::Compiler& compiler,
           const Tokenizer& tokenizer, const Warn& warn)
      : options_(options),
        choice_(options.tool_choice),
        syntax_(syntax),
        style_(*syntax.calls),
        compiler_(compiler),
        markup_(tokenizer),
        warn_(warn) {}

  Expression reply() {
    const bool has_schema = !options_.schema.empty();
    // A schema is checked even where only calls can follow.
    Expression body = has_schema ? value() : free_text();
    if (!options_.tools.empty() && choice_.mode != Mode::none) {
      const Expression called = calls();
      if (choice_.mode == Mode::required) {
        body = called;
      } else {
        body = has_schema ? choice({body, called}) : sequence({body, optional(called)});
      }
    }
    return sequence({reasoning(), body});
  }

 private:
  std::vector<int32_t> tokens_in(const std::vector<std::string>& texts) const {
    std::vector<int32_t> ids;
    for (const std::string& text : texts) {
      for (const int32_t id : markup_.tokens_in(text)) ids.push_back(id);
    }
    std::sort(ids.begin(), ids.end());
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    return ids;
  }

  Expression reasoning() const {
    const ReasoningStyle* style = syntax_.reasoning;
    const bool opened = syntax_.start == ReplyStart::in_reasoning;
    if (style == nullptr || (!opened && syntax_.start != ReplyStart::before_reasoning)) return sequence({});
    // A model may think about a call, markers and all.
    const std::vector<int32_t> tokens =
        tokens_in({style_.open, style_.list.end, style_.tails[0], style_.heads[0], style_.quote});
    const Expression rest = sequence({grammar::text({.without = {style->close}, .tokens = tokens}),
                                      markup_.exactly(style->close + style->after), whitespace()});
    return opened ? rest : optional(sequence({whitespace(), markup_.exactly(style->open), rest}));
  }

  Expression value() const {
    const std::string answer = syntax_.reasoning != nullptr ? syntax_.reasoning->answer : "";
    const Expression lead =
        answer.empty() ? sequence({}) : optional(sequence({markup_.exactly(answer), whitespace()}));
    return sequence({whitespace(), lead, compiler_.schema(options_.schema, "the schema").json()});
  }

  // It may hold the markup that the parser drops, and nothing that opens a call.
  Expression free_text() const {
    std::vector<std::string> markup;
    if (const ReasoningStyle* style = syntax_.reasoning) {
      markup = style->ignored;
      markup.insert(markup.end(), {style->open, style->close});
    }
    if (choice_.mode != Mode::none) markup.push_back(style_.lead);
    std::vector<ToolShape> names;
    for (const Tool& tool : options_.tools) names.push_back({tool.name});
    return grammar::text({.without = call_openers(style_, names), .tokens = tokens_in(markup)});
  }

  Expression calls() {
    std::vector<Expression> alternatives;
    for (size_t index = 0; index < options_.tools.size(); ++index) {
      const Tool& tool = options_.tools[index];
      ToolShape shape{tool.name};
      const Expression arguments = arguments_of(tool, fmt::format("tools[{}].parameters", index), shape);
      if (!choice_.name.empty() && tool.name != choice_.name) continue;
      alternatives.push_back(sequence({any_of(style_.heads, tool.name), arguments}));
      syntax_.tools.push_back(std::move(shape));
    }
    Expression call = sequence({choice(std::move(alternatives)), any_of(style_.tails)});
    const bool several = choice_.parallel && choice_.name.empty() && !style_.single;
    const CallStyle::List& list = style_.list;
    if (several && !list.separator.empty()) {
      call = sequence({call, grammar::zero_or_more(sequence({markup_.pattern(' ' + list.separator), call}))});
    }
    const Expression padding = list.separator.empty() ? sequence({}) : whitespace();
    std::vector<Expression> opens{markup_.exactly(style_.open)};
    for (const std::string& open : style_.other_opens) opens.push_back(markup_.exactly(open));
    const Expression block =
        sequence({optional(markup_.exactly(style_.lead)), choice(std::move(opens)),
                  markup_.pattern(list.begin), padding, call, padding, markup_.pattern(list.end)});
    return several && list.separator.empty() ? grammar::one_or_more(sequence({block, whitespace()})) : block;
  }

  Expression any_of(const std::vector<std::string>& patterns, std::string_view name = "") const {
    std::vector<Expression> alternatives;
    for (const std::string& pattern : patterns) {
      alternatives.push_back(
          markup_.pattern(pattern, name, style_.id_length, /*loose=*/!style_.open.empty()));
    }
    return choice(std::move(alternatives));
  }

  Expression arguments_under(std::string_view text, const std::string& source, ToolShape& shape) {
    const grammar::Schema schema = compiler_.schema(text, source, &budget_);
    const std::optional<Expression> arguments = argument_grammar(schema, style_, markup_, budget_);
    if (!arguments) fail_usage("{} must allow an object", source);
    if (style_.notation == Notation::tags) add_parameter_types(schema, shape, budget_);
    return *arguments;
  }

  Expression arguments_of(const Tool& tool, const std::string& source, ToolShape& shape) {
    if (trim_start(tool.parameters).empty()) return arguments_under(kNoArguments, source, shape);
    try {
      return arguments_under(tool.parameters, source, shape);
    } catch (const Error& refusal) {
      if (tool.strict) throw;
      Expression outline = arguments_under(schema_outline(tool.parameters), source, shape);
      warn_(fmt::format("{}; the tool is not strict, so only its outline is enforced", refusal.what()));
      return outline;
    }
  }

  const GenerateOptions& options_;
  const ToolChoice& choice_;
  ReplySyntax& syntax_;
  const CallStyle& style_;
  const grammar::Compiler& compiler_;
  Markup markup_;
  const Warn& warn_;
  grammar::SharedBudget budget_;  // of the tools
};

}  // namespace

std::shared_ptr<const grammar::Grammar> reply_grammar(const GenerateOptions& options, ReplySyntax& syntax,
                                                      const grammar::Compiler& compiler,
                                                      const Tokenizer& tokenizer, const Warn& warn) {
  if (options.tools.empty() && options.schema.empty()) return nullptr;
  return compiler.compile(Composer(options, syntax, compiler, tokenizer, warn).reply());
}

}  // namespace isotone
