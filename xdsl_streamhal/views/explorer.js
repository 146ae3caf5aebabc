const data = JSON.parse(document.getElementById("data").textContent);
const buttons = [...document.querySelectorAll("nav button")];
const [facts, titles, code] = [".facts", ".titles", ".code"].map((each) => document.querySelector(each));
const TOKEN = new RegExp(Object.entries(data.tokens).map(([kind, form]) => `(?<${kind}>${form})`).join("|") + "|\\w+|.", "gs");
const CONTEXT = 4;
const LOOKAHEAD = 60;
const MOST_UNFOLDED = 200;
const MOST_COLOURED = 5000;
let stage, rows, unfolded;
let origin = null;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function linesOf(number) {
  const { runs, origins } = data.texts[number];
  const texts = runs.flatMap(([start, length]) => data.lines.slice(start, start + length));
  return texts.map((text, index) => ({ text, origin: origins[index] ?? null }));
}

const opOf = (line) => (line.op ??= line.text.match(/[a-z_]\w*\.[\w.]+|$/)[0]);

// A row has a line of either side, or of both. A line that was replaced stands beside the same op, if there is one.
function rowsOf({ before, after, matches }) {
  if (before === null || after === null) {
    return (before ?? after) === null ? [] : linesOf(before ?? after).map((line) => ({ sides: [line] }));
  }
  const [old, now, made] = [linesOf(before), linesOf(after), []];
  let [left, right] = [0, 0];
  for (const [leftStart, rightStart, length] of matches) {
    while (left < leftStart || right < rightStart) {
      const comesLater = (line, others, from, to) =>
        others.slice(from, Math.min(to, from + LOOKAHEAD)).findIndex((each) => opOf(each) === opOf(line)) > 0;
      const leftWaits = left === leftStart || comesLater(old[left], now, right, rightStart);
      const rightWaits = right === rightStart || (!leftWaits && comesLater(now[right], old, left, leftStart));
      made.push({ isChanged: true, sides: [!leftWaits && old[left++], !rightWaits && now[right++]] });
    }
    while (left < leftStart + length) made.push({ sides: [old[left++], now[right++]] });
  }
  return made;
}

function cell(line, change, opposite) {
  if (!line) return element("div", "gap");
  const text = line.text.trimStart();
  const others = change && opposite && opOf(opposite) === opOf(line) && new Set(opposite.text.match(TOKEN));
  const tokens = [...text.slice(0, MOST_COLOURED).matchAll(TOKEN)].map((token) => {
    const kind = Object.keys(token.groups).find((each) => token.groups[each]) ?? "";
    const isNew = others && kind !== "value" && !others.has(token[0]) && /\w/.test(token[0]);
    return kind || isNew ? element(isNew ? "mark" : "span", kind, token[0]) : token[0];
  });
  const made = element("div", `line ${change}`, ...tokens, text.slice(MOST_COLOURED));
  made.style.setProperty("--indent", Math.min(line.text.length - text.length, 32));
  made.classList.toggle("chosen", isChosen(line));
  made.addEventListener("click", () => getSelection().isCollapsed && choose(line, made.parentElement));
  return made;
}

const isChosen = (line) => origin !== null && line?.origin === origin;

function drawRow({ sides, isChanged }, index) {
  const cells = sides.map((line, side) => cell(line, isChanged ? ["removed", "added"][side] : "", sides[1 - side]));
  const made = element("div", "row", ...cells);
  made.dataset.index = index;
  return made;
}

function drawFold(start, end) {
  const fold = element("button", "fold", `${end - start} unchanged lines`);
  fold.addEventListener("click", () => {
    for (let index = start; index < end; index++) unfolded.add(index);
    draw();
  });
  return fold;
}

function draw() {
  const isFolding = rows.length > MOST_UNFOLDED && rows.some((row) => row.isChanged);
  const notable = rows.map((row) => row.isChanged || row.sides.some(isChosen));
  const isShown = (index) =>
    !isFolding || unfolded.has(index) || notable.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).includes(true);
  const [parts, top] = [document.createDocumentFragment(), code.scrollTop];
  for (let start = 0, end = 0; start < rows.length; start = end) {
    while (end < rows.length && !isShown(end)) end++;
    parts.append(end - start > 1 ? drawFold(start, end) : drawRow(rows[start], (end = start + 1) - 1));
  }
  code.replaceChildren(parts);
  code.scrollTop = top;
  const names = stage.before === null ? [stage.label] : [`before ${stage.label}`, "after"];
  const headings = names.slice(0, rows[0]?.sides.length ?? 0).map((name, side) => {
    const isAbsent = origin !== null && !rows.some((row) => isChosen(row.sides[side]));
    return element("h2", "", name, element("span", "faint", isAbsent ? " (nothing of the selected op is here)" : ""));
  });
  titles.replaceChildren(...headings);
}

// Lines that come from one op of the input share their origin, in every stage.
function choose(line, row) {
  const height = row.offsetTop - code.scrollTop;
  origin = line.origin === origin ? null : line.origin;
  unfolded.add(Number(row.dataset.index));
  draw();
  code.scrollTop = code.querySelector(`[data-index="${row.dataset.index}"]`).offsetTop - height;
}

function showStage(index) {
  buttons.forEach((button, each) => button.setAttribute("aria-current", each === index));
  stage = data.stages[index];
  [rows, unfolded] = [rowsOf(stage), new Set()];
  facts.innerHTML = stage.facts;
  draw();
  scrollToChange();
}

function scrollToChange() {
  const first = code.querySelector(".chosen") ?? code.querySelector(".added, .removed");
  code.scrollTop = first ? first.offsetTop - code.clientHeight / 4 : 0;
}

buttons.forEach((button, index) => button.addEventListener("click", () => showStage(index)));
const firstStage = Number(document.body.dataset.firstStage);
showStage(firstStage);
// In a notebook the frame may get its size only later.
const nav = document.querySelector("nav");
const firstLayout = new ResizeObserver(() => {
  if (!nav.clientHeight) return;
  firstLayout.disconnect();
  scrollToChange();
  nav.scrollTop = buttons[firstStage].offsetTop - nav.clientHeight / 2;
});
firstLayout.observe(nav);
