// Markdown within a line: emphasis, code and links. One pass, with a bounded stack of open marks.

import { h } from "./view.js";

const MAX_OPEN = 12;
const PROTOCOLS = ["http:", "https:", "mailto:"];
const TOKEN = /\\[!-/:-@[-`{-~]|`+|\*+|_+|~+|!?\[|\]|\n|<(?:https?|mailto):[^\s<>]+>|\bhttps?:\/\/[^\s<>[\]`*"]+/gi;
const TARGET = /\( ?([^\s()]*(?:\([^\s()]*\)[^\s()]*)*)(?: "[^"\n]*")? ?\)/y;
const UNFINISHED_TARGET = /\([^\s()]*(?:\([^\s()]*\)?)?(?: "[^"\n]*"?)?$/y;
const WORD = /[\p{L}\p{N}]/u;

// `growing` says that more text will follow, so marks that are still open are shown as if closed.
export function inline(text, growing = false) {
  return new InlineParser(text, growing).parse();
}

class InlineParser {
  constructor(text, growing) {
    this.text = text;
    this.growing = growing;
    this.at = 0;
    this.views = [];
    this.open = []; // {mark, index}: views[index] is the mark's own text, until something closes it
    this.lastTicks = new Map(); // length of a run of backticks -> where the last such run starts
    for (const run of text.matchAll(/`+/g)) this.lastTicks.set(run[0].length, run.index);
  }

  parse() {
    for (let token; (token = this.match(TOKEN)); ) {
      this.views.push(this.text.slice(this.at, token.index));
      this.at = token.index + token[0].length;
      this.take(token[0]);
    }
    this.views.push(this.text.slice(this.at));
    while (this.growing && this.open.length > 0) {
      if (this.open.at(-1).mark.endsWith("[")) this.open.pop();
      else this.closeEmphasis(this.open.length - 1, 2);
    }
    return joinText(this.views);
  }

  match(pattern) {
    pattern.lastIndex = this.at;
    return pattern.exec(this.text);
  }

  take(token) {
    if (token[0] === "\\") this.views.push(token[1]);
    else if (token === "\n") this.views.push(h("br"));
    else if (token[0] === "`") this.code(token);
    else if ("*_~".includes(token[0])) this.emphasis(token);
    else if (token === "[" || token === "![") this.push(token);
    else if (token === "]") this.closeBracket();
    else if (token[0] === "<") this.views.push(link(token.slice(1, -1), []) ?? token);
    else this.bareAddress(token);
  }

  push(mark) {
    if (this.open.length === MAX_OPEN) this.open.shift();
    this.open.push({ mark, index: this.views.length });
    this.views.push(mark);
  }

  // Removes and returns everything after an open mark. The marks opened since stay as text.
  takeAfter(level) {
    this.open.length = level + 1;
    return joinText(this.views.splice(this.open[level].index + 1));
  }

  code(ticks) {
    const start = this.at;
    let end = this.text.length;
    if (this.lastTicks.get(ticks.length) >= start) {
      const runs = /`+/g;
      for (let run; (run = this.match(runs)); ) {
        end = run.index;
        this.at = end + run[0].length;
        if (run[0] === ticks) break;
      }
    } else if (this.growing) {
      this.at = end;
    } else {
      this.views.push(ticks);
      return;
    }
    const code = this.text.slice(start, end).replaceAll("\n", " ");
    if (code) this.views.push(h("code", {}, [/^ .+ $/.test(code) ? code.slice(1, -1) : code]));
  }

  emphasis(run) {
    if (this.growing && this.at === this.text.length) return; // it may be only half of the run
    const before = this.text[this.at - run.length - 1] ?? " ";
    const { opens, closes } = sides(run, before, this.text[this.at] ?? " ");
    let rest = run;
    while (closes && rest) {
      // A run that could also open, as in *a**b**c*, closes only its like.
      const level = this.open.findLastIndex(({ mark }) => (opens ? mark.startsWith(rest) : mark[0] === run[0]));
      if (level < 0) break;
      rest = rest.slice(this.closeEmphasis(level, rest.length));
    }
    if (opens && rest) this.push(rest);
    else this.views.push(rest);
  }

  // Returns how many of the closing characters were used.
  closeEmphasis(level, available) {
    const opener = this.open[level];
    const used = Math.min(2, available, opener.mark.length);
    const tag = opener.mark[0] === "~" ? "del" : used === 2 ? "strong" : "em";
    const children = this.takeAfter(level);
    opener.mark = opener.mark.slice(used);
    this.views[opener.index] = opener.mark;
    this.views.push(h(tag, {}, children));
    if (!opener.mark) this.open.pop();
    return used;
  }

  closeBracket() {
    const level = this.open.findLastIndex(({ mark }) => mark.endsWith("["));
    const target = level >= 0 && this.match(TARGET);
    if (target && isAllowed(target[1])) {
      // An image becomes a link too: loading it would tell its host about the conversation.
      this.views[this.open[level].index] = link(target[1], withoutLinks(this.takeAfter(level)));
      this.open.pop();
      this.at += target[0].length;
    } else if (level >= 0 && this.growing && this.match(UNFINISHED_TARGET)) {
      this.views[this.open[level].index] = "";
      this.open.splice(level, 1);
      this.at = this.text.length;
    } else {
      if (level >= 0) this.open.splice(level, 1);
      this.views.push("]");
    }
  }

  // The punctuation after an address, and a parenthesis that it did not open, belong to the sentence.
  bareAddress(token) {
    let end = token.length;
    let unopened = token.split(")").length - token.split("(").length;
    while (".,;:!?'_~".includes(token[end - 1]) || (token[end - 1] === ")" && unopened-- > 0)) end--;
    this.at -= token.length - end;
    const address = token.slice(0, end);
    this.views.push(link(address, []) ?? address);
  }
}

// Whether a run of marks may open or close emphasis. Unlike CommonMark, 2*3*4 and 2**8 stay
// arithmetic, and **Note:**this is bold.
function sides(run, before, after) {
  const inWord = WORD.test(before) && WORD.test(after);
  const isText =
    run.length > 3 ||
    (run[0] === "~" && run.length !== 2) ||
    (inWord && (run[0] === "_" || run === "*" || /\d\d/.test(before + after)));
  if (isText) return { opens: false, closes: false };
  const strict = run === "*" || run[0] === "_";
  return {
    opens: /\S/.test(after) && !(strict && WORD.test(before)),
    closes: /\S/.test(before) && !(strict && WORD.test(after)),
  };
}

function isAllowed(address) {
  try {
    return PROTOCOLS.includes(new URL(address).protocol);
  } catch {
    return false;
  }
}

function link(address, label) {
  if (!isAllowed(address)) return null;
  const { href } = new URL(address);
  const attributes = { href, title: href, target: "_blank", rel: "noopener noreferrer" };
  return h("a", attributes, label.length > 0 ? label : [address]);
}

function withoutLinks(views) {
  return views.flatMap((view) => {
    if (typeof view === "string") return [view];
    return view.tag === "a" ? view.children : [h(view.tag, view.attributes, withoutLinks(view.children))];
  });
}

function joinText(views) {
  const joined = [];
  for (const view of views) {
    if (typeof view === "string" && typeof joined.at(-1) === "string") joined[joined.length - 1] += view;
    else if (view) joined.push(view);
  }
  return joined;
}
