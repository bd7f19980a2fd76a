// The ways in which models write tool calls and reasoning. The data is in families/formats/replies.json,
// and one description serves the parser, the grammar and the writing of earlier calls.
#pragma once

#include <string>
#include <vector>

namespace isotone {

// How a call's arguments are written.
enum class Notation {
  json,    // {"a": 1}
  tags,    // <parameter=a>\n1\n</parameter>
  python,  // a=1), after a head that ends with the opening bracket
  braces,  // a:1}, likewise, with the keys in alphabetical order
};

// A block of calls is `open list.begin CALL (list.separator CALL)... list.end`, and a CALL is a head, the
// arguments and a tail. All but `lead` and `open` are patterns (see pattern.h). Of several heads or tails
// the first is the one to write.
struct CallStyle {
  struct List {
    std::string begin;
    std::string separator;  // empty if each call has a block of its own
    std::string end;
  };
  struct Tags {
    std::string open;    // before a parameter's name
    std::string assign;  // after it
    std::string close;   // after its value
    std::string end;     // after the last parameter
  };

  std::string name;
  std::vector<std::string> marks;  // all are in the source of a template that does not write calls itself
  std::string system_field;        // of the system message, if that is where the template looks for tools
  std::string lead;                // may come before `open`, and means nothing
  std::string open;                // if empty, a head with a tool's name opens a call, spaces and all
  std::vector<std::string> other_opens;  // that models write in its place
  List list;
  std::vector<std::string> heads;
  std::vector<std::string> tails;
  Notation notation = Notation::json;
  Tags tags;
  std::string quote;    // stands at both ends of a string that has no escapes
  int id_length = 0;    // of the letters and digits that the template demands; 0 if it takes any id
  bool single = false;  // a message holds one call at most
};

struct ReasoningStyle {
  std::string name;
  std::vector<std::string> marks;  // all are in the template's source; without any, `open` or `close` is
  std::string open;
  std::string close;
  std::string after;                 // always follows `close`
  std::string empty;                 // what follows `open` when there is nothing to think
  std::string answer;                // may come before the text
  std::vector<std::string> ignored;  // markup that is no part of the text
  bool repeats = false;              // it may open anywhere, and not only at the start
};

// What a model is told about tools when its template says nothing.
struct GenericTools {
  size_t calls = 0;  // index into ReplyStyles::calls
  std::string before_tools;
  std::string after_tools;
  std::string before_result;
  std::string after_result;
};

// Of several styles that fit a template, the first is taken.
struct ReplyStyles {
  std::vector<CallStyle> calls;
  std::vector<ReasoningStyle> reasoning;
  std::vector<std::string> reasoning_switches;  // the variables that turn reasoning on and off
  GenericTools generic;
};

}  // namespace isotone
