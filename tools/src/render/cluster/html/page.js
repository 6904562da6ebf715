// SPDX-License-Identifier: GPL-2.0
"use strict";

// An axis of the matrix has so many groups of hosts, beside so many culprits of their own.
const GROUPS = 16;
const PINNED = 4;
const SLICES = 40;
const LISTED = 20;
const NO_PEER = "no peer";

const byId = id => document.getElementById(id);
const index = JSON.parse(byId("index").textContent);
const findings = index.findings;
const culprits = new Set(index.culprits
  .filter(one => !index.verdicts[one.verdict].alternative)
  .map(one => one.host ?? one.address));
const byName = new Intl.Collator("en", { numeric: true }).compare;
const clock = ms => new Date(ms).toISOString().slice(11, 23);
// What clicks in the matrix and on the timeline have narrowed the findings to.
let narrowed = {};
let evidence;

// Control and format characters could reorder or hide the text around them.
function printable(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, c => `\\u{${c.codePointAt(0).toString(16)}}`);
}

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = printable(text);
  element.className = className;
  return element;
}

function showGrounds(parent, verdict) {
  const list = add(parent, "dl");
  const parts = {
    "Confidence": [verdict.confidence],
    "Evidence": verdict.evidence,
    "In doubt": verdict.doubts,
    "Next": verdict.next,
    "Followed": verdict.followers.map(group => group.text),
  };
  for (const [label, lines] of Object.entries(parts).filter(([, lines]) => lines.length)) {
    add(list, "dt", label);
    lines.forEach(line => add(list, "dd", line));
  }
}

// Adds something that is filled when it is first opened.
function addDetails(parent, title, className, fill) {
  const details = add(parent, "details");
  add(details, "summary", title, className);
  details.addEventListener("toggle", () => fill(details), { once: true });
}

function showVerdicts(parent, [first, ...others]) {
  add(parent, "h1", first?.text ?? index.headline);
  if (!first) return;
  showGrounds(parent, first);
  const show = (parent, verdict) => addDetails(
    parent, `${verdict.alternative ? "Or" : "Also"}: ${verdict.text}`, "",
    details => showGrounds(details, verdict));
  others.slice(0, 2).forEach(verdict => show(parent, verdict));
  if (others.length > 2) {
    addDetails(parent, `And ${others.length - 2} more`, "",
      details => others.slice(2).forEach(verdict => show(details, verdict)));
  }
}

// A connection that failed at both ends counts in both directions.
function directions({ host, peer, mutual }) {
  const all = mutual && host !== peer ? [[host, peer], [peer, host]] : [[host, peer]];
  const { from, to } = narrowed;
  return all.filter(([one, other]) => !from || (from.has(one) && to.has(other)));
}

function selected() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const [cause, role, span] = [byId("cause").value, byId("role").value, narrowed.span];
  return findings.filter(one => (!cause || one.cause === cause) && (!role || one.role === role)
    && (!span || (span[0] <= one.ms && one.ms <= span[1]))
    && words.every(word => one.words.includes(word)) && directions(one).length);
}

// Splits the names on an axis into labelled groups.
function groupsOf(names) {
  const sorted = [...new Set(names)].filter(name => name !== null).sort(byName);
  const marked = sorted.filter(name => culprits.has(name));
  const pinned = marked.length <= PINNED ? marked : [];
  const rest = sorted.filter(name => !pinned.includes(name));
  const groups = pinned.map(name => [name]);
  const size = Math.ceil(rest.length / GROUPS);
  for (let at = 0; at < rest.length; at += size) groups.push(rest.slice(at, at + size));
  if (names.includes(null)) groups.push([null]);
  return groups.map(members => {
    const origin = members.some(name => culprits.has(name));
    const range = members.length > 1 ? `${members[0]}–${members.at(-1)}` : members[0] ?? NO_PEER;
    return { members: new Set(members), origin, label: (origin ? "◆ " : "") + range };
  });
}

function addHeading(row, { label, origin }, scope) {
  const heading = add(row, "th", "", origin ? "origin" : "");
  heading.scope = scope;
  heading.title = add(heading, "span", label).textContent;
}

// Adds a cell that narrows the findings to `narrowing`, unless it has none.
function addCell(row, members, place, narrowing) {
  const origin = members.some(one => one.role === "origin");
  const cell = add(row, "td", "", origin ? "origin" : "");
  cell.tabIndex = -1;
  cell.title = printable(`${place}: ${members.length}${origin ? ", showing a culprit" : ""}`);
  cell.setAttribute("aria-label", cell.title);
  if (members.length) {
    cell.dataset.count = members.length;
    cell.onclick = () => {
      const table = cell.closest("table");
      Object.assign(narrowed, narrowing);
      refresh();
      table.querySelector("[tabindex='0']").focus();
    };
  }
  return cell;
}

function showMatrix(table, shown) {
  const links = shown.flatMap(one => directions(one).map(ends => [...ends, one]));
  const [rows, columns] = [0, 1].map(side => groupsOf(links.map(link => link[side])));
  const [rowOf, columnOf] = [rows, columns].map(groups =>
    new Map(groups.flatMap((group, at) => [...group.members].map(name => [name, at]))));
  const cells = rows.map(() => columns.map(() => new Set()));
  links.forEach(([from, to, one]) => cells[rowOf.get(from)][columnOf.get(to)].add(one));

  const top = add(table, "tr");
  add(top, "th");
  columns.forEach(column => addHeading(top, column, "col"));
  rows.forEach((group, y) => {
    const row = add(table, "tr");
    addHeading(row, group, "row");
    columns.forEach((column, x) => {
      const narrowing = { from: group.members, to: column.members };
      const cell = addCell(row, [...cells[y][x]], `${group.label} to ${column.label}`, narrowing);
      cell.textContent = cells[y][x].size || "";
    });
  });
}

function showTimeline(table, shown) {
  byId("axis").replaceChildren();
  if (!shown.length) return;
  // A few wrong clocks must not squeeze all else into one bar, so the outer bars take those.
  const outer = Math.floor(shown.length / 20);
  const [start, end] = [shown[outer].ms, shown.at(-1 - outer).ms];
  const step = Math.max(1, (end - start) / (SLICES - 1));
  const slice = one => Math.max(0, Math.min(SLICES - 1, Math.floor((one.ms - start) / step)));
  const slices = Array.from({ length: SLICES }, () => []);
  shown.forEach(one => slices[slice(one)].push(one));
  const most = Math.max(...slices.map(members => members.length));

  for (const [role, label] of [["origin", "◆ shows a culprit"], ["follower", "○ followed"]]) {
    const row = add(table, "tr");
    addHeading(row, { label, origin: role === "origin" }, "row");
    slices.forEach((all, at) => {
      const members = all.filter(one => one.role === role);
      const span = [members[0]?.ms, members.at(-1)?.ms];
      const cell = addCell(row, members, clock(start + at * step), { span });
      add(cell, "div").style.height = `${members.length && 3 + 37 * members.length / most}px`;
    });
  }
  const last = start + (SLICES - 1) * step;
  const stamp = ms => last - start > 864e5 ? new Date(ms).toISOString() : clock(ms);
  add(byId("axis"), "span", (shown[0].ms < start ? "≤ " : "") + stamp(start));
  add(byId("axis"), "span", (shown.at(-1).ms > last ? "≥ " : "") + stamp(last));
}

function showFindings(list, shown) {
  for (const one of shown.slice(list.children.length, list.children.length + LISTED)) {
    const mark = one.role === "origin" ? "◆" : "○";
    const title = `${mark} ${one.number + 1}. ${clock(one.ms)} ${one.place}${one.peer ? ` → ${one.peer}` : ""}`;
    addDetails(list, `${title}: ${one.cause}`, one.role, details => {
      evidence ??= byId("evidence").textContent.split("\n");
      JSON.parse(evidence[one.number]).forEach(line => add(details, "div", line));
    });
  }
  byId("more").hidden = list.children.length === shown.length;
  byId("more").onclick = () => {
    const next = list.children.length;
    showFindings(list, shown);
    list.children[next].firstChild.focus();
  };
}

function refresh() {
  const shown = selected();
  const views = { matrix: showMatrix, timeline: showTimeline, findings: showFindings };
  for (const [id, show] of Object.entries(views)) {
    byId(id).replaceChildren();
    show(byId(id), shown);
    byId(id).querySelector("td[data-count]")?.setAttribute("tabindex", 0);
  }
  byId("count").value = `${shown.length} of ${findings.length} findings`;
}

// A grid is one stop for the Tab key.
function moveInGrid(event) {
  const [cell, table] = [event.target, event.currentTarget];
  const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  if (event.key === "Enter" || event.key === " ") {
    cell.click();
  } else if (event.key in step) {
    const [x, y] = step[event.key];
    const next = table.rows[cell.parentNode.rowIndex + y]?.cells[cell.cellIndex + x];
    if (next?.tagName === "TD") {
      table.querySelector("[tabindex='0']").tabIndex = -1;
      next.tabIndex = 0;
      next.focus();
    }
  } else {
    return;
  }
  event.preventDefault();
}

function showAll(event) {
  event.preventDefault();
  const table = document.activeElement.closest("table");
  narrowed = {};
  for (const id of ["search", "cause", "role"]) byId(id).value = "";
  refresh();
  table?.querySelector("[tabindex='0']").focus();
}

findings.forEach((one, number) => {
  const place = [one.host, one.device, one.qpn === null ? "" : `QP ${one.qpn}`].join(" ").trim();
  const words = [place, one.peer, one.address, one.cause, one.owner].join(" ").toLowerCase();
  Object.assign(one, { number, place, words, ms: Date.parse(one.time), role: "follower" });
});
index.verdicts.forEach(verdict => verdict.findings.forEach(at => findings[at].role = "origin"));

showVerdicts(byId("verdicts"), index.verdicts);
[...index.refused, ...index.hosts].forEach(line => add(byId("hosts"), "p", line));
[...new Set(findings.map(one => one.cause))].sort()
  .forEach(cause => add(byId("cause"), "option", cause).value = cause);
Object.assign(byId("filters"), { oninput: refresh, onreset: showAll, onsubmit: () => false });
byId("matrix").onkeydown = byId("timeline").onkeydown = moveInGrid;
document.onkeydown = event => {
  if (event.key === "Escape") showAll(event);
};
byId("views").hidden = !findings.length;
refresh();
