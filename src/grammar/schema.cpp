#include "grammar/schema.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "grammar/expression_node.h"
#include "grammar/recognizer.h"
#include "grammar/schema/builder.h"
#include "grammar/text/text_sets.h"

namespace isotone::grammar {
namespace {

std::optional<Expression> choice_if_any(std::vector<Expression> alternatives) {
  return alternatives.empty() ? std::nullopt : std::optional(choice(std::move(alternatives)));
}

}  // namespace

Schema::Schema(std::shared_ptr<const CompiledSchema> document, const CompiledValue* value)
    : document_(std::move(document)), value_(value) {}

Schema Schema::parse(std::string_view text, std::string_view source, SharedBudget* shared) {
  Budget budget(source, shared);
  Document document;
  read_document(text, source, document, budget);
  const auto compiled = std::make_shared<CompiledSchema>();
  compiled->source = source;
  Builder(*compiled, budget).build(document.subschemas[0]);
  compiled->work = budget.spent();
  return {compiled, &compiled->values[0]};
}

Expression Schema::json() const { return expression_of({.call = &value_->machine}, document_); }

bool Schema::accepts(std::string_view json_text) const {
  Recognizer recognizer(value_->machine);
  for (const char byte : json_text) {
    if (!recognizer.push_byte(byte)) return false;
    recognizer.commit();
  }
  return recognizer.accepts();
}

std::vector<std::vector<Member>> Schema::objects() const {
  std::vector<std::vector<Member>> forms;
  for (const ObjectForm& form : value_->objects) {
    if (!form.machine->productive) continue;
    std::vector<Member>& members = forms.emplace_back();
    for (const ObjectForm::Member& member : form.members) {
      if (member.value->machine.productive)
        members.push_back({member.name, member.required, {document_, member.value}});
    }
    const auto required =
        std::count_if(members.begin(), members.end(), [](const Member& one) { return one.required; });
    if (!form.machine->counts.allows(required) || !form.machine->counts.allows(members.size())) {
      fail_usage("{}: minProperties and maxProperties cannot be enforced in this model's form of tool calls",
                 document_->source);
    }
  }
  return forms;
}

std::optional<Expression> Schema::json_object() const {
  std::vector<Expression> alternatives;
  for (const ObjectForm& form : value_->objects) {
    if (form.machine->productive) alternatives.push_back(expression_of({.call = form.machine}, document_));
  }
  return choice_if_any(std::move(alternatives));
}

std::optional<Expression> Schema::json_except_strings() const {
  std::vector<Expression> alternatives;
  if (std::optional<Expression> object = json_object()) alternatives.push_back(std::move(*object));
  for (const Edge& edge : value_->others) {
    if (edge.call == nullptr || edge.call->productive) alternatives.push_back(expression_of(edge, document_));
  }
  return choice_if_any(std::move(alternatives));
}

std::optional<Expression> Schema::raw_string(std::string_view terminator,
                                             const std::vector<std::string>& without,
                                             SharedBudget* shared) const {
  if (value_->fixed_strings.empty() && value_->strings.empty()) return std::nullopt;
  Budget budget(document_->source, shared);
  const TextSet possible = avoiding(without, terminator, budget);
  std::vector<Expression> alternatives;
  for (const std::string& text : value_->fixed_strings) budget.spend(40 + 2 * text.size());
  std::vector<std::string> fixed = value_->fixed_strings;
  std::erase_if(fixed, [&](const std::string& text) { return !possible->matches(text); });
  if (!fixed.empty()) alternatives.push_back(expression_of({.leaf = literals(std::move(fixed))}));
  for (const LeafPointer& quoted_form : value_->strings) {
    budget.spend(200);
    const TextLeaf& text = *quoted_form->as_text();
    LeafPointer leaf = text_leaf(both(text.set(), possible, budget), Spelling::plain, text.lengths(), budget);
    if (leaf) alternatives.push_back(expression_of({.leaf = std::move(leaf)}));
  }
  if (alternatives.empty()) return std::nullopt;
  return sequence({choice(std::move(alternatives)), literal(terminator)});
}

bool Schema::allows_any_string() const { return value_->any_string; }

std::vector<Schema> Schema::list_items() const {
  std::vector<Schema> items;
  for (const CompiledValue* item : value_->list_items) {
    if (item->machine.productive) items.push_back({document_, item});
  }
  return items;
}

void Schema::count_use(SharedBudget& shared, size_t more) const {
  const size_t forms = 1 + value_->objects.size() + value_->others.size() + value_->strings.size();
  Budget(document_->source, &shared).spend(200 * forms + more);
}

size_t Schema::memory_bytes() const { return document_->memory_bytes; }

size_t Schema::work() const { return document_->work; }

}  // namespace isotone::grammar
