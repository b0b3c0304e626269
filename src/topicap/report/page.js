// The gallery, the links into folded sections, and the layout of wide tables.
// Every caption and name enters the page as text, and never as markup.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("gallery").textContent);
const rows = new Map(data.rows.map((row, number) => [row.name, { ...row, number }]));
const ranked = [...rows.values()].sort((a, b) => a.rank - b.rank);
const PAGE = 8; // images that are shown at first, and that "Show more" adds
const SIDE = 100; // of an attention map, in pixels

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Searching

const LETTER = "[\\p{L}\\p{N}\\p{M}]";
const UNSPACED = "[\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}\\p{sc=Thai}\\p{sc=Lao}\\p{sc=Khmer}\\p{sc=Myanmar}]";
const SPACED = `(?:(?!${UNSPACED})${LETTER})`;

// Return a pattern for the query, or null if it is empty. It ignores case and punctuation. It matches whole
// words, except in scripts that have no spaces between them, where it ignores any spaces that a caption has.
function patternOf(query) {
  const text = query.normalize("NFC").trim();
  const pieces = text.match(new RegExp(`${SPACED}+|${LETTER}`, "gu"));
  if (!pieces) return text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "gu") : null;
  const isWord = new RegExp(SPACED, "u");
  const parts = pieces.map(piece => (isWord.test(piece) ? `(?<!${SPACED})${piece}(?!${SPACED})` : piece));
  return new RegExp(parts.join("[^\\p{L}\\p{N}\\p{M}]*"), "giu");
}

// Return the [start, end] of each match.
function matchesIn(text, pattern) {
  return pattern ? [...text.matchAll(pattern)].map(match => [match.index, match.index + match[0].length]) : [];
}

// Return the nodes of a part of the text, with the matches marked.
function marked(text, matches, start = 0, end = text.length) {
  const nodes = [];
  let position = start;
  for (const [first, last] of matches) {
    if (last <= start || first >= end) continue;
    const from = Math.max(first, start), to = Math.min(last, end);
    nodes.push(text.slice(position, from), element("mark", {}, text.slice(from, to)));
    position = to;
  }
  return [...nodes, text.slice(position, end)];
}

// One image with its captions

// Darken each place by how little of the word's attention lies over it.
function shade(canvas, look, position) {
  const boxes = data.boxes[look[0]], packed = atob(look[1]), regions = boxes.length / 4;
  const heat = new Float32Array(SIDE * SIDE);
  for (let region = 0; region < regions; region++) {
    const at = position * regions + region, weight = (packed.charCodeAt(at >> 1) >> (at % 2 ? 0 : 4)) & 15;
    const [left, top, right, bottom] = boxes.slice(4 * region, 4 * region + 4);
    for (let y = top; y < bottom; y++) for (let x = left; x < right; x++) heat[y * SIDE + x] += weight;
  }
  const most = Math.max(1, ...heat), veil = new ImageData(SIDE, SIDE);
  heat.forEach((value, place) => { veil.data[4 * place + 3] = 204 * (1 - value / most); });
  canvas.getContext("2d").putImageData(veil, 0, 0);
}

// A caption is one stop of the Tab key, and the arrow keys move between its words.
function caption(text, matches, look, canvas) {
  const line = element("p", { className: "caption", dir: "auto" });
  const spellings = look ? look[2] || text.trim().split(/\s+/) : [], words = [];
  let end = 0;
  spellings.forEach((spelling, position) => {
    const start = text.indexOf(spelling.normalize("NFC"), end);
    if (start < 0) return;
    line.append(...marked(text, matches, end, start));
    end = start + spelling.normalize("NFC").length;
    const word = element("span", { className: "word", tabIndex: words.length ? -1 : 0 }, ...marked(text, matches, start, end));
    const number = words.push(word) - 1;
    word.onmouseenter = word.onfocus = () => shade(canvas, look, position);
    word.onmouseleave = word.onblur = () => canvas.getContext("2d").clearRect(0, 0, SIDE, SIDE);
    word.onkeydown = event => ({ ArrowRight: words[number + 1], ArrowLeft: words[number - 1] })[event.key]?.focus();
    line.append(word);
  });
  line.append(...marked(text, matches, end));
  return line;
}

function difference(lead, other) {
  const size = Math.abs(lead).toFixed(1);
  if (Number(size) === 0) return element("p", { className: "difference" }, `Level with ${other}`);
  const [className, side] = lead > 0 ? ["better", "ahead of"] : ["worse", "behind"];
  return element("p", { className: `difference ${className}` }, `${size} CIDEr ${side} ${other}`);
}

// `patterns` has the pattern to mark in each of the shown rows' captions, and last in the true captions.
function figure(image, shown, patterns) {
  const canvas = element("canvas", { width: SIDE, height: SIDE }), text = element("figcaption");
  const [row, other] = shown;
  if (other) {
    const lead = image.cider[row.number] - image.cider[other.number];
    text.append(difference(lead, other.name === row.baseline ? "its baseline" : other.title));
  }
  shown.forEach(({ title, number }, place) => {
    const written = image.captions[number];
    text.append(
      element("p", { className: "aside" }, `${title}, CIDEr ${image.cider[number].toFixed(1)}`),
      caption(written, matchesIn(written, patterns[place]), image.looks[number], canvas),
    );
  });
  const references = image.references.map(own => element("li", { dir: "auto" }, ...marked(own, matchesIn(own, patterns.at(-1)))));
  text.append(
    element("p", { className: "aside" }, `True captions of ${image.name}`),
    element("ul", { className: "references" }, ...references),
  );
  if (!image.webp) return element("figure", {}, text);
  const width = Math.min(360, Math.round(260 * image.size[0] / image.size[1]));
  const height = Math.round(width * image.size[1] / image.size[0]);
  const picture = element("img", { alt: image.name, src: `data:image/webp;base64,${image.webp}`, width, height });
  return element("figure", {}, element("div", { className: "frame" }, picture, canvas), text);
}

// The gallery's state
//
// The controls and the images are both drawn from `state`, and each entry of the browser's history keeps its
// own, so they agree after Back, Forward and a reload. The address holds it too, so a view can be linked to.

const DEFAULTS = { row: ranked[0].name, other: "", order: "first", search: "", within: "own" };
const CONTROLS = Object.keys(DEFAULTS);
const VIEW = "#captions?";
const isComparing = order => order === "ahead" || order === "behind";
let state = completed({});

// Fill in what is missing or unknown. To be ahead or behind, a row needs another: by default its baseline.
function completed(wanted) {
  const whole = { shown: wanted.shown || PAGE };
  for (const id of CONTROLS) {
    const options = byId(id).options;
    const isKnown = options ? [...options].some(option => option.value === wanted[id]) : id in wanted;
    whole[id] = isKnown ? wanted[id] : DEFAULTS[id];
  }
  if (whole.other === whole.row) whole.other = "";
  if (isComparing(whole.order) && !whole.other) whole.other = rows.get(whole.row).rival;
  return whole;
}

function addressOf(view) {
  return VIEW + new URLSearchParams(CONTROLS.filter(id => view[id] !== DEFAULTS[id]).map(id => [id, view[id]]));
}

function drawControls() {
  for (const option of byId("other").options) {
    const other = rows.get(option.value);
    if (!other) continue;
    option.text = other.title + (other.name === rows.get(state.row).baseline ? ", its baseline" : "");
    option.disabled = other.name === state.row;
  }
  for (const id of CONTROLS) {
    const control = byId(id);
    if (control.value !== state[id]) control.value = state[id]; // Setting it would interrupt typing in Chinese.
    if (control.options) control.previousElementSibling.textContent = control.selectedOptions[0].text;
  }
}

function attentionHint(shown) {
  if (shown.some(row => row.attends)) {
    return ["Point at an underlined word, or reach it with the Tab and arrow keys, to see where the model looked."];
  }
  const attending = ranked.filter(row => row.attends);
  if (!attending.length) return [];
  const href = addressOf(completed({ ...state, row: attending[0].name, other: "" }));
  const others = attending.length > 1 ? `${attending.length} others have, such as` : "One other has:";
  return [
    `This model has no attention maps, which show where it looked for each word. ${others} `,
    element("a", { href }, attending[0].title), ".",
  ];
}

function draw() {
  drawControls();
  const shown = [state.row, state.other].filter(Boolean).map(name => rows.get(name));
  const [row, other = row] = shown, pattern = patternOf(state.search);
  const searched = { own: [true, false, false], true: [false, false, true], any: [true, true, true] }[state.within];
  const patterns = searched.map(isSearched => (isSearched ? pattern : null));
  const textsOf = image => [[image.captions[row.number]], [image.captions[other.number]], image.references];
  const isFound = image => textsOf(image).some((texts, place) => texts.some(text => matchesIn(text, patterns[place]).length));

  const score = image => image.cider[row.number], lead = image => score(image) - image.cider[other.number];
  const key = { first: () => 0, best: i => -score(i), worst: score, ahead: i => -lead(i), behind: lead }[state.order];
  const found = data.images.filter(image => !pattern || isFound(image)).sort((a, b) => key(a) - key(b));
  const visible = found.slice(0, state.shown);

  byId("photos").replaceChildren(...visible.map(image => figure(image, shown, patterns)));
  byId("more").hidden = visible.length === found.length;
  const condition = pattern ? ` with “${state.search.trim()}” in ${byId("within").selectedOptions[0].text}` : "";
  byId("count").textContent = `Showing ${visible.length} of ${found.length} test images${condition}.`;
  byId("hint").replaceChildren(...attentionHint(shown));
}

function change(id) {
  const wanted = { ...state, [id]: byId(id).value, shown: PAGE };
  if (id === "other" && !wanted.other && isComparing(wanted.order)) wanted.order = "first";
  // A row that was shown beside its baseline is replaced by the new row beside that row's baseline.
  if (id === "row" && state.other === rows.get(state.row).rival) wanted.other = rows.get(wanted.row).rival;
  const isStillTyping = id === "search" && state.search !== "";
  state = completed(wanted);
  draw();
  history[isStillTyping ? "replaceState" : "pushState"](state, "", addressOf(state));
}

// Show what the current entry of the history says. An entry without a state comes from a link or an address.
function restore() {
  const isNew = !history.state, isView = location.hash.startsWith(VIEW);
  const linked = Object.fromEntries(new URLSearchParams(location.hash.slice(VIEW.length)));
  state = completed(history.state || (isView ? linked : state));
  history.replaceState(state, "");
  draw();
  const target = byId(isView ? "captions" : location.hash.slice(1));
  const folded = target?.closest("details");
  if (folded) folded.open = true;
  if (isNew) target?.scrollIntoView();
}

for (const image of data.images) {
  image.captions = image.captions.map(text => text.normalize("NFC"));
  image.references = image.references.map(text => text.normalize("NFC"));
}
for (const id of CONTROLS) byId(id).oninput = () => change(id);
byId("more").onclick = () => {
  state = { ...state, shown: state.shown + PAGE };
  history.replaceState(state, "");
  draw();
};
addEventListener("popstate", restore);

// Tables

// Stack a table that is wider than the page, so that no number is cut off at its edge.
function fitTables() {
  for (const box of document.querySelectorAll(".table")) {
    box.classList.remove("stacked");
    box.classList.toggle("stacked", box.scrollWidth > box.clientWidth);
  }
}
let fittedWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== fittedWidth) fitTables(); // A phone's address bar changes only the height.
  fittedWidth = innerWidth;
});
addEventListener("toggle", fitTables, true);

fitTables(); // This comes first, because it moves the sections that `restore` may scroll to.
restore();
