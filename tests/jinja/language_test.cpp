// The expected texts are what Jinja 3.1 prints with the settings of Transformers.
#include <gtest/gtest.h>

#include <initializer_list>
#include <utility>

#include "jinja/rendering.h"

namespace isotone::jinja {
namespace {

void expect_outcomes(std::initializer_list<std::pair<const char*, const char*>> cases) {
  for (const auto& [text, expected] : cases) EXPECT_EQ(outcome(text), expected) << text;
}

TEST(Jinja, WhitespaceAroundTagsIsTrimmed) {
  expect_outcomes({
      {"a\n  {% if true %}\n  b\n  {% endif %}\nc\n", "a\n  b\nc"},
      {"a {% if true %} b {% endif %} c", "a  b  c"},
      {"a \n {{- 'b' -}} \n c {{ 'd' }}\ne", "abc d\ne"},
      {"  {%+ if true +%}\na{% endif %}", "  \na"},
      {"a\n  {# note #}\nb {#- note -#} c", "a\nbc"},
      {"{% raw %}{{ a }}{% if %}{% endraw %}\nb", "{{ a }}{% if %}b"},
  });
}

TEST(Jinja, LiteralsPrintAsInPython) {
  expect_outcomes({
      {R"({{ none }} {{ true }} {{ 1_000 }} {{ 0x1f }} {{ 'a' "b" }})", "None True 1000 31 ab"},
      {"{{ [1.0, 0.1, 1e15, 1e16, 1e-5, -0.0] }}", "[1.0, 0.1, 1000000000000000.0, 1e+16, 1e-05, -0.0]"},
      {"{{ {'a': (1,), 2: {'b': ()}} }}", "{'a': (1,), 2: {'b': ()}}"},
      {R"({{ ["it's", 'a\tb\\', '\u00a0\u00e9\x01', '\d\101'] }})",
       R"(["it's", 'a\tb\\', '\xa0é\x01', '\\dA'])"},
  });
}

TEST(Jinja, ArithmeticFollowsPython) {
  expect_outcomes({
      {"{{ [7 // 2, -7 // 2, -7 % 3, 7 / 2, 4 / 2, 2 ** 70] }}",
       "[3, -4, 2, 3.5, 2.0, 1180591620717411303424]"},
      {"{{ [7.5 // 2, -7.5 % 2, 2 ** -1, true + 1, +3, 1 + 2 * 3] }}", "[3.0, 0.5, 0.5, 2, 3, 7]"},
      {"{{ 'ab' * 2 }} {{ 2 * [1] + [2] }} {{ 1 ~ none ~ absent }}", "abab [1, 1, 2] 1None"},
      {"{{ [1 < 2 < 2, 1 == 1.0, [1, 2] < [1, 3], (1,) == [1]] }}", "[False, True, True, False]"},
      {"{{ [0 or 'a', 1 and [], not 1 == 2, 'b' if 0 else 'c'] }}", "['a', [], True, 'c']"},
      {"{{ ['b' in 'abc', 1 not in [2], 'a' in {'a': 1}, 1 in absent] }}", "[True, True, True, False]"},
  });
}

TEST(Jinja, UndefinedIsEmpty) {
  expect_outcomes({
      {"<{{ absent }}{{ {}.a }}{{ [1][5] }}{{ none.a }}{{ 1 if false }}>", "<>"},
      {"{{ [absent|length, absent|list, absent is defined, absent|d(3)] }}", "[0, [], False, 3]"},
      {"{{ [''|default('a'), ''|default('a', true), absent|d(none)] }}", "['', 'a', None]"},
  });
}

TEST(Jinja, MethodsComeBeforeItemsAndNothingMutates) {
  expect_outcomes({
      {"{% set d = {'items': 1} %}{{ d.items is callable }} {{ d['items'] }}", "True 1"},
      {"{{ [[].append is defined, {'pop': 1}.pop is defined] }}", "[False, False]"},
      {"{% set d = {'a': 1} %}{{ [d.get('b', 2), d.keys()|list, d.values()|list] }}", "[2, ['a'], [1]]"},
      {"{{ [[1, 2, 1].count(1), [1, 2].index(2), dict([('a', 1)], b=2)] }}", "[2, 1, {'a': 1, 'b': 2}]"},
      {"{% set a = [1] %}{% set b = a + [2] %}{{ [a + [3], a, b] }}", "[[1, 3], [1], [1, 2]]"},
      {"{% set a = given ~ 1 %}{% set b = a ~ 2 %}{{ [a ~ 3, a, b ~ b] }}", "['G13', 'G1', 'G12G12']"},
  });
}

TEST(Jinja, StringsAreIndexedByCharacter) {
  expect_outcomes({
      {"{% set s = 'aé世🌍' %}{{ [s|length, s[1], s[-1], s[1:3], s[::-2], s[-5]] }}",
       "[4, 'é', '🌍', 'é世', '🌍é', Undefined]"},
      {"{{ ['é世é'.find('é', 1), 'é世é'.rfind('世'), 'aaa'.count('aa')] }}", "[2, 1, 1]"},
      {"{{ [[0, 1, 2, 3][-3:9], [0, 1, 2, 3][::-1][1::2], range(9, 0, -4)|list] }}",
       "[[1, 2, 3], [2, 0], [9, 5, 1]]"},
  });
}

TEST(Jinja, StringMethodsFollowPython) {
  expect_outcomes({
      {"{{ [' a  b '.split(), 'a,,b'.split(','), 'a b c'.rsplit(none, 1)] }}",
       "[['a', 'b'], ['a', '', 'b'], ['a b', 'c']]"},
      {R"({{ ['\u3000a '.strip(), 'éaé'.lstrip('é'), 'a\r\nb\n'.splitlines()] }})",
       "['a', 'aé', ['a', 'b']]"},
      {"{{ ['ab'.replace('', '-'), 'aaa'.replace('a', 'b', 2), '-'.join('ab')] }}",
       "['-a-b-', 'bba', 'a-b']"},
      {R"({{ ['Straße'.upper(), 'ΟΔΟΣ'.lower(), "it's a-b".title(), 'aB'.capitalize()] }})",
       R"(['STRASSE', 'οδος', "It'S A-B", 'Ab'])"},
      {"{{ ['ab'.startswith(('x', 'a')), 'ab'.endswith('a', 0, 1), 'a=b'.partition('=')] }}",
       "[True, True, ('a', '=', 'b')]"},
      {"{{ ['-7'.zfill(4), 'é'.center(4, '*'), 'ab'.removeprefix('a'), 'a'.ljust(2)] }}",
       "['-007', '*é**', 'b', 'a ']"},
      {"{{ ['12'.isdigit(), ''.isalpha(), 'É1'.isupper(), 'é'.isascii()] }}", "[True, False, True, False]"},
  });
}

TEST(Jinja, PatternsAreFilledIn) {
  expect_outcomes({
      {"{{ '%s|%5.2f|%-3d|%03x|%.2d|%r|%%' % ('a', 2.345, 1, 255, 7, 'b') }}", "a| 2.35|1  |0ff|07|'b'|%"},
      {"{{ '%(a)s'|format(a=1) }} {{ '%s-%s'|format(1, none) }}", "1 1-None"},
      {"{{ '{{{}}} {a[0]!r} {b:>+7,} {c:.1%}'.format(1, a='x', b=1234, c=0.25) }}", "{1} 'x'  +1,234 25.0%"},
  });
}

TEST(Jinja, ScalarFiltersFollowJinja) {
  expect_outcomes({
      {"{{ [' 12 '|int, '1.9'|int, 'x'|int(7), 'ff'|int(base=16), '1e3'|float] }}",
       "[12, 1, 7, 255, 1000.0]"},
      {"{{ [2.5|round, 2.675|round(2), 1.21|round(1, 'ceil'), -3|abs] }}", "[2.0, 2.67, 1.3, 3]"},
      {R"({{ 'a\n\nb'|indent(2) }}|{{ 'a\n\nb'|indent('>', true, true) }})", "a\n\n  b|>a\n>\n>b"},
      {R"({{ ["it's a-b"|title, 'one two three'|truncate(9, leeway=0), 'a b_c'|wordcount] }})",
       R"(["It's A-B", 'one...', 2])"},
      {R"({{ '<'|safe + '<' }} {{ '<'|safe ~ '<' }} {{ "'&"|e }})", "<&lt; << &#39;&amp;"},
  });
}

TEST(Jinja, SequenceFiltersFollowJinja) {
  expect_outcomes({
      {"{{ [['b', 'A', 'a']|sort, ['a', 'A', 'b']|unique|list, [1, 3]|max, [1, 3]|sum] }}",
       "[['A', 'a', 'b'], ['a', 'b'], 3, 4]"},
      {"{{ {'b': 1, 'A': 2}|dictsort }} {{ {'a': 1}|items|list }} {{ [1, 2]|reverse|join }}",
       "[('A', 2), ('b', 1)] [('a', 1)] 21"},
      {"{{ [{'a': {'b': 1}}, {'a': {}}]|map(attribute='a.b', default=0)|list }}", "[1, 0]"},
      {"{{ [{'a': 1}, {'a': 2}]|selectattr('a', 'gt', 1)|list }} {{ [0, 1]|reject|list }}", "[{'a': 2}] [0]"},
      {"{{ ['a', 'b']|map('replace', 'a', 'c')|join(',') }} {{ range(3)|batch(2, 9)|list }}",
       "c,b [[0, 1], [2, 9]]"},
      {"{% set g = [1, 2]|select %}{{ [g|first, g|list, g|list, true if g] }}", "[1, [2], [], True]"},
  });
}

TEST(Jinja, TestsFollowJinja) {
  expect_outcomes({
      {"{{ [true is number, true is integer, 1 is true, {} is sequence, 'a' is iterable] }}",
       "[True, False, False, True, True]"},
      {"{{ [3 is odd, 9 is divisibleby 3, 1 is not in [2], none is sameas none] }}",
       "[True, True, True, True]"},
  });
}

TEST(Jinja, JsonIsThatOfPython) {
  expect_outcomes({
      {R"({{ {'é': [1.0, none, true], 1: '<"\n\x01'}|tojson }})",
       R"({"é": [1.0, null, true], "1": "<\"\n\u0001"})"},
      {"{{ {'a': [1], 'b': {}}|tojson(indent=1) }}", "{\n \"a\": [\n  1\n ],\n \"b\": {}\n}"},
      {"{{ {'b': '🌍', 'a': 1}|tojson(true, sort_keys=true, separators=(',', ':')) }}",
       R"({"a":1,"b":"\ud83c\udf0d"})"},
  });
}

TEST(Jinja, LoopsKnowWhereTheyAre) {
  expect_outcomes({
      {"{% for x in 'ab' %}{{ [loop.index, loop.revindex0, loop.first, loop.last] }}{% endfor %}",
       "[1, 1, True, False][2, 0, False, True]"},
      {"{% for x in 'abc' %}{{ loop.previtem }}{{ loop.cycle(0, 1) }}{{ loop.nextitem }} {% endfor %}",
       "0b a1c b0 "},
      {"{% for x in 'aab' %}{{ loop.changed(x) }}{% endfor %}", "TrueFalseTrue"},
      {"{% for a, (b, c) in [(1, 'xy'), (0, 'zz')] if a %}{{ c }}{{ loop.length }}{% endfor %}", "y1"},
      {"{% for x in [] %}a{% else %}b{% endfor %}", "b"},
      {"{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x > 2 %}{% break %}{% endif %}{{ x }}{% "
       "endfor %}",
       "02"},
      {"{% for x in [[[]], []] recursive %}{{ loop.depth }}({{ loop(x) }}){% endfor %}", "1(2())1()"},
      {"{% set n = namespace(x=0) %}{% for x in range(9) if n.x < 2 %}{% set n.x = x %}{{ x }}{% endfor %}",
       "012"},
  });
}

TEST(Jinja, AssignmentsStayInTheirScope) {
  expect_outcomes({
      {"{% set a = 1 %}{% for x in 'xy' %}{{ a }}{% set a = 2 %}{{ a }}{% endfor %}{{ a }}", "12121"},
      {"{% if true %}{% set a, b = 1, 2 %}{% endif %}{% with a = 3, b = a %}{{ a }}{{ b }}{% endwith %}{{ a "
       "}}",
       "311"},
      {"{% set a | upper %}x{% set b = 1 %}{% endset %}{{ a }}{{ b }}{% filter trim %} y {% endfilter %}",
       "Xy"},
      {"{% for x in 'x' %}<{{ given }}>{% endfor %}{% set given = 1 %}", "<>"},
      {"{% for x in 'x' %}<{{ given }}>{% endfor %}{% set given = given ~ 1 %}{{ given }}", "<G>G1"},
  });
}

TEST(Jinja, MacrosSeeWhereTheyWereDefined) {
  expect_outcomes({
      {"{% macro m(a, b=a + 1, c=0) %}{{ [a, b, c] }}{% endmacro %}{{ m(1, c=5) }}{{ m(*[1, 7], **{'c': 2}) "
       "}}",
       "[1, 2, 5][1, 7, 2]"},
      {"{% macro m() %}{{ a }}{{ x }}{% endmacro %}{% set a = 1 %}{% for x in 'x' %}{{ m() }}{% endfor %}",
       "1"},
      {"{% macro m(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, b=3) }}", "(2,){'b': 3}"},
      {"{% macro m(n) %}{{ n }}{{ m(n - 1) if n }}{% endmacro %}{{ m(3)|length }}", "4"},
      {"{% macro m() %}<{{ caller(1) }}>{% endmacro %}{% call(a) m() %}{{ a }}{{ given }}{% endcall %}",
       "<1G>"},
  });
}

TEST(Jinja, SavedFilesRenderLikeCleanOnes) {
  EXPECT_EQ(outcome("\xEF\xBB\xBF{% if true %}\r\na\r\n{% endif %}\r\n{{ 'b\r\n' }}\r\n"), "a\nb\n");
}

TEST(Jinja, SyntaxErrorsNameTheLine) {
  expect_outcomes({
      {"a\n{{ 1 + }}", "error t:2: expected an expression, not '}}'"},
      {"\n{% if a %}\n\nb", "error t:4: the block at line 2 is never closed with 'endif'"},
      {"{# a\n#}\n{% endfor %}", "error t:3: the tag 'endfor' is unknown or out of place"},
      {"{% include 'a' %}", "error t:1: the tag 'include' is unknown or out of place"},
      {"{% break %}", "error t:1: 'break' is outside a loop"},
      {"\n{{ 'a }}", "error t:2: a string is never closed"},
      {"{{ '\\u12' }}", "error t:1: a string has an invalid \\u escape"},
      {"{{ a ? b }}", "error t:1: unexpected character '?'"},
      {"{{ a", "error t:1: expected '}}', but the template ends"},
      {"{# a", "error t:1: a comment is never closed with #}"},
  });
}

TEST(Jinja, RenderingErrorsNameTheLine) {
  expect_outcomes({
      {"a\n{{ absent.b }}", "error t:2: 'absent' is undefined"},
      {"{{ 'a'\n+ {}.b }}", "error t:2: the dict has no usable 'b'"},
      {"{% macro m() %}\n\n{{ 1 + 'a' }}{% endmacro %}\n{{ m() }}", "error t:3: cannot compute int + str"},
      {"{% macro m() %}a{% endmacro %}\n{{ m() + 1 }}", "error t:2: cannot compute str + int"},
      {"{{ 1 % 0 }}", "error t:1: division by zero"},
      {"{{ [].append(1) }}", "error t:1: the list has no usable 'append'"},
      {"{{ 1|shout }}", "error t:1: there is no filter named 'shout'"},
      {"{{ 'a'|replace('a') }}", "error t:1: replace needs the argument 'new'"},
      {"{{ 1|tojson(width=2) }}", "error t:1: tojson got an unknown or repeated named argument"},
      {"{{ absent|tojson }}", "error t:1: 'absent' is undefined"},
      {"{% set a, b = [1] %}", "error t:1: cannot unpack 1 values into 2 names"},
      {"{% set given.a = 1 %}", "error t:1: expected a namespace, not str"},
  });
}

}  // namespace
}  // namespace isotone::jinja
