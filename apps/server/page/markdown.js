// Markdown's blocks, as views. HTML in the source is text like any other. Each level of nesting reads
// its lines once, and the levels are bounded, so the time is linear in the text.

import { inline } from "./inline.js";
import { h, icon } from "./view.js";

const MAX_DEPTH = 12;
const MAX_COLUMNS = 64;
const FENCE = /^[ \t]*(`{3,}(?!`)(?!.*`)|~{3,})(.*)/;
const HEADING = /^ {0,3}(#{1,6})[ \t](.*)/;
const UNDERLINE = /^ {0,3}(={3,}|-{3,})[ \t]*$/;
const QUOTE = /^[ \t]*> ?/;
const ITEM = /^[ \t]*(?:[-*+]|(\d{1,9})[.)])(?:[ \t]|$)/;
const UNDECIDED = /^[\s\-+*_=#>`~|:]*(?:\d{1,3}[.)]? ?)?$/;

// `growing` says that the text is still arriving. A last line of nothing but marks then waits for
// the characters that decide what it is.
export function markdown(text, growing = false) {
  const lines = text.split(/\r\n|[\n\r\u2028\u2029]/);
  if (growing && UNDECIDED.test(lines.at(-1))) lines.pop();
  return blocks({ lines, at: 0, depth: 0, growing });
}

// Each reader returns the block at source.at and moves past it, or returns null.
const READERS = [fencedCode, heading, rule, quote, list, indentedCode, table, paragraph];

function blocks(source) {
  const views = [];
  while (source.at < source.lines.length) {
    const first = source.lines[source.at];
    if (isBlank(first)) source.at++;
    else views.push(READERS.reduce((view, read) => view ?? read(source, first), null));
  }
  return views;
}

const isBlank = (line) => !/\S/.test(line);
const isRule = (line) => /^(?:-{3,}|\*{3,}|_{3,})$/.test(line.replace(/\s+/g, ""));
const startsBlock = (line) => [FENCE, HEADING, QUOTE, ITEM].some((start) => start.test(line)) || isRule(line);

// Whether what has just been read is the part that is still arriving.
const reachedTip = (source) => source.growing && source.at >= source.lines.length;

function nested(source, lines) {
  return blocks({ lines, at: 0, depth: source.depth + 1, growing: reachedTip(source) });
}

function takeWhile(source, belongs) {
  const start = source.at;
  while (source.at < source.lines.length && belongs(source.lines[source.at])) source.at++;
  return source.lines.slice(start, source.at);
}

function indentOf(line) {
  return /^[ \t]*/.exec(line)[0].replaceAll("\t", "    ").length;
}

function dedent(line, columns) {
  let at = 0;
  for (let left = columns; left > 0 && (line[at] === " " || line[at] === "\t"); at++) {
    left -= line[at] === "\t" ? 4 : 1;
  }
  return line.slice(at);
}

function codeBlock(language, code) {
  const copy = h("button", { type: "button", "data-action": "copy-code", "aria-label": "Copy code" }, [icon("copy")]);
  return h("div", { class: "code" }, [
    h("div", { class: "code-bar" }, [h("span", {}, [language]), copy]),
    h("pre", { tabindex: "0" }, [h("code", {}, [code])]),
  ]);
}

function fencedCode(source, first) {
  const [, fence, info] = FENCE.exec(first) ?? [];
  if (!fence) return null;
  const indent = indentOf(first);
  const closes = (line) =>
    line.trim().startsWith(fence) && /^(?:`+|~+)$/.test(line.trim()) && indentOf(line) < indent + 4;
  source.at++;
  const lines = takeWhile(source, (line) => !closes(line));
  source.at++;
  return codeBlock(/\S*/.exec(info.trim())[0], lines.map((line) => dedent(line, indent)).join("\n"));
}

function indentedCode(source, first) {
  if (indentOf(first) < 4) return null;
  const lines = takeWhile(source, (line) => isBlank(line) || indentOf(line) >= 4);
  return codeBlock("", lines.map((line) => dedent(line, 4)).join("\n").trimEnd());
}

// The page's own title is the only h1.
function headingView(level, text, growing) {
  return h(`h${Math.min(level + 1, 6)}`, { dir: "auto" }, inline(text, growing));
}

function heading(source, first) {
  const [, marks, text] = HEADING.exec(first) ?? [];
  if (!marks) return null;
  source.at++;
  return headingView(marks.length, text.trim().replace(/ #+$/, ""), reachedTip(source));
}

function rule(source, first) {
  if (!isRule(first)) return null;
  source.at++;
  return h("hr");
}

function quote(source, first) {
  if (source.depth === MAX_DEPTH || !QUOTE.test(first)) return null;
  const lines = takeWhile(source, (line) => QUOTE.test(line)).map((line) => line.replace(QUOTE, ""));
  return h("blockquote", { dir: "auto" }, nested(source, lines));
}

function list(source, first) {
  const opening = ITEM.exec(first);
  if (source.depth === MAX_DEPTH || !opening) return null;
  const number = opening[1];
  const items = [];
  while (source.at < source.lines.length) {
    const line = source.lines[source.at];
    const marker = ITEM.exec(line);
    if (!marker || !marker[1] !== !number || isRule(line)) break;
    items.push(item(source, line, marker[0]));
  }
  if (!number) return h("ul", { dir: "auto" }, items);
  return h("ol", { dir: "auto", start: String(Number(number)) }, items);
}

// Two spaces are enough to nest under any marker, since models seldom count the width of "10. ".
function item(source, first, marker) {
  const indent = indentOf(first);
  const text = first.slice(marker.length);
  const isInside = (line) => !isBlank(line) && indentOf(line) >= indent + 2;
  let previous = text;
  source.at++;
  const lines = takeWhile(source, (line) => {
    const runsOn = !isBlank(previous) && !FENCE.test(previous) && !startsBlock(line) && line[0] !== "|";
    previous = line;
    return isBlank(line) || isInside(line) || runsOn;
  });
  const textColumn = indent + marker.trimStart().length + indentOf(text);
  const width = Math.min(textColumn, indentOf(lines.find(isInside) ?? ""));
  return h("li", {}, nested(source, [text.trimStart(), ...lines.map((line) => dedent(line, width))]));
}

function cellsOf(line) {
  const cells = line.trim().replace(/^\|/, "").split(/(?<!\\)\|/);
  if (cells.at(-1) === "") cells.pop();
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

// The alignment of each column, if a table starts here. A header whose row of dashes has yet to
// arrive counts as one.
function tableColumns({ lines, at, growing }) {
  if (!lines[at].includes("|")) return null;
  const header = cellsOf(lines[at]);
  if (header.length === 0 || header.length > MAX_COLUMNS) return null;
  if (at + 1 === lines.length) return growing && lines[at][0] === "|" ? header.map(() => "start") : null;
  const dashes = cellsOf(lines[at + 1]);
  if (dashes.length !== header.length || !dashes.every((cell) => /^:?-+:?$/.test(cell))) return null;
  return dashes.map((cell) => (!cell.endsWith(":") ? "start" : cell.startsWith(":") ? "center" : "end"));
}

function table(source, first) {
  const columns = tableColumns(source);
  if (!columns) return null;
  source.at += 2;
  const lines = takeWhile(source, (line) => line.includes("|") && (line[0] === "|" || !startsBlock(line)));
  const row = (line, tag, isLast) => {
    const cells = cellsOf(line);
    // Cells beyond the header's stay in the last column, so that no text is lost.
    if (cells.length > columns.length) cells.push(cells.splice(columns.length - 1).join(" | "));
    const growing = isLast && reachedTip(source);
    const view = (cell, at) => h(tag, { "data-align": columns[at] }, inline(cell, growing && at === cells.length - 1));
    return h("tr", {}, cells.map(view));
  };
  const head = h("thead", {}, [row(first, "th", lines.length === 0)]);
  const body = h("tbody", {}, lines.map((line, at) => row(line, "td", at === lines.length - 1)));
  return h("div", { class: "table", tabindex: "0" }, [h("table", {}, [head, body])]);
}

function paragraph(source, first) {
  source.at++;
  const underline = UNDERLINE.exec(source.lines[source.at] ?? "");
  if (underline) {
    source.at++;
    return headingView(underline[1][0] === "=" ? 1 : 2, first.trim(), false);
  }
  const rest = takeWhile(source, (line) => !isBlank(line) && !startsBlock(line) && !tableColumns(source));
  // Later lines keep their indent, because small models write code without a fence.
  const text = [first.trim(), ...rest.map((line) => line.trimEnd())].join("\n");
  return h("p", { dir: "auto" }, inline(text, reachedTip(source)));
}
