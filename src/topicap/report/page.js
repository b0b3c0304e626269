// The gallery. Every caption and name enters the page as text, and never as markup.
const data = JSON.parse(document.getElementById("gallery").textContent);
const [row, other, order, search, photos, count, hint, more] =
  ["row", "other", "order", "search", "photos", "count", "hint", "more"].map(id => document.getElementById(id));
const PAGE = 8, SIDE = 100;
let found = [];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function chosenRows() {
  return [...new Set([row.value, other.value])].filter(Boolean).map(name => data.rows.indexOf(name));
}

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
function caption(text, look, canvas) {
  const line = element("p", { className: "caption", dir: "auto" }, look ? "" : text);
  const words = look ? look[2] || text.split(" ") : [];
  words.forEach((spelling, position) => {
    const word = element("span", { className: "word", tabIndex: position ? -1 : 0 }, spelling);
    word.onmouseenter = word.onfocus = () => shade(canvas, look, position);
    word.onmouseleave = word.onblur = () => canvas.getContext("2d").clearRect(0, 0, SIDE, SIDE);
    word.onkeydown = event =>
      ({ ArrowRight: word.nextElementSibling, ArrowLeft: word.previousElementSibling })[event.key]?.focus();
    line.append(word, look[2] ? "" : " ");
  });
  return line;
}

function figure(image) {
  const canvas = element("canvas", { width: SIDE, height: SIDE }), text = element("figcaption");
  for (const number of chosenRows()) {
    text.append(
      element("p", { className: "aside" }, `${data.rows[number]}, CIDEr ${image.cider[number].toFixed(0)}`),
      caption(image.captions[number], image.looks[number], canvas),
    );
  }
  text.append(
    element("p", { className: "aside" }, `True captions of ${image.name}`),
    element("ul", { className: "references" }, ...image.references.map(own => element("li", { dir: "auto" }, own))),
  );
  if (!image.webp) return element("figure", {}, text);
  const width = Math.min(360, Math.round(260 * image.size[0] / image.size[1]));
  const picture = element("img", { alt: image.name, src: `data:image/webp;base64,${image.webp}`, width });
  return element("figure", {}, element("div", { className: "frame" }, picture, canvas), text);
}

// Whole words, except in scripts that have no spaces between them.
function matcher(query) {
  const plain = text => ` ${text.toLowerCase().normalize("NFC").replace(/[^\p{L}\p{N}\p{M}]+/gu, " ").trim()} `;
  const unspaced = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
  const wanted = unspaced.test(query) ? plain(query).trim() : plain(query);
  return text => !wanted.trim() || plain(text).includes(wanted);
}

function showMore() {
  photos.append(...found.slice(photos.children.length, photos.children.length + PAGE).map(figure));
  more.hidden = photos.children.length === found.length;
  count.textContent = `Showing ${photos.children.length} of ${found.length} test images.`;
  hint.hidden = !photos.querySelector(".word");
}

function update() {
  if (["ahead", "behind"].includes(order.value) && chosenRows().length < 2) {
    other.value = data.rows.find(name => name !== row.value) || "";
  }
  const rows = chosenRows(), matches = matcher(search.value), [first, second = first] = rows;
  const score = image => image.cider[first], lead = image => score(image) - image.cider[second];
  const key = { first: () => 0, best: i => -score(i), worst: score, ahead: i => -lead(i), behind: lead }[order.value];
  found = data.images
    .filter(image => [...rows.map(number => image.captions[number]), ...image.references].some(matches))
    .sort((a, b) => key(a) - key(b));
  photos.replaceChildren();
  showMore();
}

for (const control of [row, other, order, search]) control.oninput = update;
more.onclick = showMore;
update();
