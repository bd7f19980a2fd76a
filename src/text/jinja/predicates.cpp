// Jinja's tests: what follows `is`.
#include <array>

#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace isotone::jinja {
namespace {

template <Type... types>
Value has_type(const Value& self, const Arguments&) {
  return (self.is(types) || ...);
}

template <Comparison comparison>
Value compares(const Value& self, const Arguments& arguments) {
  return compare(comparison, self, arguments[0]);
}

template <bool wanted>
Value is_exactly(const Value& self, const Arguments&) {
  return identical(self, wanted);
}

template <int remainder>
Value has_parity(const Value& self, const Arguments&) {
  return equal(calculate(Arithmetic::modulo, self, Integer{2}), Integer{remainder});
}

Value is_divisible(const Value& self, const Arguments& arguments) {
  return equal(calculate(Arithmetic::modulo, self, arguments[0]), Integer{0});
}

Value is_defined(const Value& self, const Arguments&) { return !self.is(Type::undefined); }
Value is_same(const Value& self, const Arguments& arguments) { return identical(self, arguments[0]); }
Value is_escaped(const Value& self, const Arguments&) {
  return self.is(Type::text) && self.text().is_markup();
}

// Anything with a length and items, which an undefined value claims to have.
Value is_sequence(const Value& self, const Arguments&) {
  if (self.is(Type::list)) return self.list().kind() != List::Kind::view;
  return self.is(Type::text) || self.is(Type::dict) || self.is(Type::undefined);
}

template <bool upper>
Value has_case(const Value& self, const Arguments& arguments) {
  return find_builtin(string_methods(), upper ? "isupper" : "islower")->run(to_text(self), arguments);
}

template <const Builtin* (*find)(std::string_view)>
Value is_known(const Value& self, const Arguments&) {
  return self.is(Type::text) && find(self.text().bytes()) != nullptr;
}

constexpr auto kTests = std::to_array<Builtin>({
    {"!=", "other", compares<Comparison::not_equal>},
    {"<", "other", compares<Comparison::less>},
    {"<=", "other", compares<Comparison::less_equal>},
    {"==", "other", compares<Comparison::equal>},
    {">", "other", compares<Comparison::greater>},
    {">=", "other", compares<Comparison::greater_equal>},
    {"boolean", "", has_type<Type::boolean>},
    {"callable", "", has_type<Type::function, Type::macro, Type::loop, Type::undefined>},
    {"defined", "", is_defined},
    {"divisibleby", "num", is_divisible},
    {"eq", "other", compares<Comparison::equal>},
    {"equalto", "other", compares<Comparison::equal>},
    {"escaped", "", is_escaped},
    {"even", "", has_parity<0>},
    {"false", "", is_exactly<false>},
    {"filter", "", is_known<find_filter>},
    {"float", "", has_type<Type::real>},
    {"ge", "other", compares<Comparison::greater_equal>},
    {"greaterthan", "other", compares<Comparison::greater>},
    {"gt", "other", compares<Comparison::greater>},
    {"in", "seq", compares<Comparison::in>},
    {"integer", "", has_type<Type::integer>},
    {"iterable", "",
     has_type<Type::text, Type::list, Type::dict, Type::generator, Type::loop, Type::undefined>},
    {"le", "other", compares<Comparison::less_equal>},
    {"lessthan", "other", compares<Comparison::less>},
    {"lower", "", has_case<false>},
    {"lt", "other", compares<Comparison::less>},
    {"mapping", "", has_type<Type::dict>},
    {"ne", "other", compares<Comparison::not_equal>},
    {"none", "", has_type<Type::none>},
    {"number", "", has_type<Type::boolean, Type::integer, Type::real>},
    {"odd", "", has_parity<1>},
    {"sameas", "other", is_same},
    {"sequence", "", is_sequence},
    {"string", "", has_type<Type::text>},
    {"test", "", is_known<find_test>},
    {"true", "", is_exactly<true>},
    {"undefined", "", has_type<Type::undefined>},
    {"upper", "", has_case<true>},
});

}  // namespace

const Builtin* find_test(std::string_view name) { return find_builtin(kTests, name); }

}  // namespace isotone::jinja
