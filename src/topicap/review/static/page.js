"use strict";
// The review page. Captions only ever enter the document as text.

const byId = (id) => document.getElementById(id);
const list = byId("captions");
const base = `/${document.body.dataset.sheet}`;
const FLAWS = { cut: "Cut off", loop: "Looping" };
const UNREACHABLE = "topicap review is not running, so nothing can be saved. Start it again.";

const cards = new Map(); // by the caption's key; each card has the server's description as `.caption`
const undoable = JSON.parse(sessionStorage.getItem(base) ?? "[]"); // the ids of this tab's changes
let current = null;
let nextPosition = null; // where the server's list goes on, or null at its end
let listedVersion = null; // the reading of the sheet that the cards come from
let pending = 0; // changes that the server has not confirmed yet
let requests = Promise.resolve();

// Talking to the server

/** Run the tasks one after another, so that quick key presses are saved in their order. */
function enqueue(task) {
  requests = requests.then(task).catch((error) => tell(error.message));
  return requests;
}

async function post(path, body = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`${base}/${path}`, options).catch(() => {
    throw new Error(UNREACHABLE);
  });
  const answer = await response.json().catch(() => ({ error: `The request failed: ${response.statusText}.` }));
  if (!response.ok) throw Object.assign(new Error(answer.error), { caption: answer.caption });
  if (byId("message").textContent === UNREACHABLE) tell("");
  showProgress(answer.progress);
  return answer;
}

/** Queue a task that changes the sheet, and show whether it has been saved. */
function save(task) {
  pending += 1;
  tell("");
  byId("saving").textContent = "Saving…";
  return enqueue(async () => {
    try {
      await task();
      if (pending === 1) byId("saving").textContent = unsaved() ? "Not saved" : "Saved";
    } catch (error) {
      byId("saving").textContent = "Not saved";
      throw error;
    } finally {
      pending -= 1;
    }
  });
}

function filter() {
  return {
    search: byId("search").value,
    match_case: byId("match-case").checked,
    whole_words: byId("whole-words").checked,
    show: byId("show").value,
  };
}

// Showing

const counted = (count) => `${count.toLocaleString("en")} caption${count === 1 ? "" : "s"}`;
const unsaved = () => list.querySelector(".problem:not([hidden])");
const isEditing = (card) => card.classList.contains("editing");

function tell(message) {
  byId("message").textContent = message;
  byId("message").hidden = !message;
}

function showProgress({ left, total, restored }) {
  byId("left").textContent = `${left.toLocaleString("en")} of ${total.toLocaleString("en")} left`;
  Object.assign(byId("progress"), { max: total || 1, value: total - left });
  if (restored && sessionStorage.getItem("restored") !== restored[0]) {
    sessionStorage.setItem("restored", restored[0]);
    remember(restored[0]);
    tell(`Another program saved an older copy of the sheet. Your changes to ${counted(restored[1])} were put back.`);
  }
}

function remember(change) {
  if (change) undoable.push(change);
  sessionStorage.setItem(base, JSON.stringify(undoable));
  byId("undo").disabled = !undoable.length;
}

function withMatchesMarked(text) {
  const { search, match_case, whole_words } = filter();
  if (!search) return [text];
  let pattern = `(${search.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")})`;
  if (whole_words) pattern = `(?<![\\p{L}\\p{N}_])${pattern}(?![\\p{L}\\p{N}_])`;
  const parts = text.split(new RegExp(pattern, match_case ? "u" : "iu"));
  return parts.map((part, index) => (index % 2 ? element("mark", part) : part));
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function statusOf({ status, text, confidence }) {
  if (status === "reviewed") return text ? "Reviewed" : "Reviewed, with no caption";
  if (status === "own") return text ? "Not reviewed" : "No caption yet";
  return confidence === null ? "Draft" : `Draft, confidence ${confidence.toFixed(2)}`;
}

function fill(card, caption) {
  card.caption = caption;
  card.classList.toggle("reviewed", caption.status === "reviewed");
  card.querySelector(".name").textContent = [caption.name, caption.column].filter(Boolean).join(" · ");
  card.querySelector(".status").textContent = statusOf(caption);
  card.querySelector(".flaw").textContent = FLAWS[caption.flaw] ?? caption.flaw;
  card.querySelector(".text").replaceChildren(...withMatchesMarked(caption.text));
  const candidates = caption.candidates.map((text, index) => {
    const button = element("button", element("kbd", index + 1), " ", element("bdi", text));
    button.onclick = () => accept(card, text);
    return Object.assign(element("li", button), { hidden: text === caption.text });
  });
  card.querySelector(".candidates").replaceChildren(...candidates);
}

function newCard(caption) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  const picture = card.querySelector(".picture");
  if (caption.has_picture) {
    const image = picture.querySelector("img");
    image.onerror = () => picture.replaceChildren("The picture cannot be read.");
    image.src = image.parentElement.href = `${base}/picture?key=${encodeURIComponent(caption.key)}`;
  } else {
    picture.replaceChildren("The picture is not in this folder.");
  }
  const actions = { accept, edit, skip: (from) => move(from, 1), save: saveEdit, cancel: closeEditor };
  for (const [name, action] of Object.entries(actions)) card.querySelector(`.${name}`).onclick = () => action(card);
  card.querySelector(".text").ondblclick = () => edit(card);
  card.addEventListener("focusin", () => select(card, false));
  cards.set(caption.key, card);
  fill(card, caption);
  return card;
}

/** Show the list from its start, or add its next part. A card that is being edited stays as it is. */
async function load(start = 0) {
  const answer = await post("list", { ...filter(), start });
  if (start && answer.progress.version !== listedVersion) return load();
  const hadFocus = list.contains(document.activeElement) || document.activeElement === document.body;
  const currentKey = current?.caption.key;
  for (const [key, card] of start ? [] : cards) {
    if (isEditing(card)) continue;
    card.remove();
    cards.delete(key);
  }
  list.append(...answer.captions.filter((caption) => !cards.has(caption.key)).map(newCard));
  [nextPosition, listedVersion] = [answer.next, answer.progress.version];
  byId("more").hidden = nextPosition === null;
  byId("end").hidden = nextPosition !== null;
  byId("end").textContent = cards.size ? "That is the end of the list." : "There are no such captions.";
  if (!answer.progress.left && !cards.size && !filter().search) byId("end").textContent = "Every caption is reviewed.";
  byId("replace").textContent = filter().search ? `Replace in ${counted(answer.matches)}` : "Replace";
  if (!current?.isConnected) select(cards.get(currentKey) ?? list.firstElementChild, hadFocus);
}

const loadMore = () => enqueue(() => nextPosition !== null && load(nextPosition));

function select(card, focus = true) {
  current?.classList.remove("current");
  current = card;
  if (!card) return;
  card.classList.add("current");
  if (!focus) return;
  (isEditing(card) ? card.querySelector("textarea") : card).focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
}

/** Select the next or previous card, and call `onArrival` with it. If it is still being loaded, wait for it. */
async function move(from, step, onArrival = () => {}) {
  const neighbour = () => (step > 0 ? from.nextElementSibling : from.previousElementSibling);
  if (!neighbour()) {
    select(from);
    if (step > 0) await loadMore();
    if (!neighbour() || current !== from || isEditing(from)) return;
  }
  select(neighbour());
  if ([...list.children].slice(-8).includes(current)) loadMore();
  onArrival(current);
}

// Changing

function edit(card, text = card.caption.text) {
  card.classList.add("editing");
  const editor = Object.assign(card.querySelector("textarea"), { hidden: false, value: text });
  editor.oninput = () => {
    editor.style.height = "auto";
    editor.style.height = `${editor.scrollHeight + 4}px`;
  };
  editor.oninput();
  select(card);
  editor.setSelectionRange(text.length, text.length);
}

function closeEditor(card) {
  card.classList.remove("editing", "conflict");
  card.querySelector("textarea").hidden = card.querySelector(".problem").hidden = true;
  select(card);
}

function saveEdit(card) {
  const text = card.querySelector("textarea").value;
  if (text.trim() || card.caption.text) return accept(card, text);
  closeEditor(card);
  move(card, 1);
}

/** Accept the card's caption, or another text, and go on at once. If saving fails, the text stays in the card. */
function accept(card, text = null) {
  if (text === null && !card.caption.text) return edit(card);
  closeEditor(card);
  const wasEmpty = !card.caption.text;
  move(card, 1, (next) => {
    // Whoever writes captions for a folder that has none can go on typing.
    if (wasEmpty && !next.caption.text && next.caption.status === "own") edit(next);
  });
  if (text === null && card.caption.status === "reviewed") return;
  save(async () => {
    try {
      const answer = await post("accept", { key: card.caption.key, state: card.caption.state, text });
      fill(card, answer.captions[0]);
      remember(answer.change);
      if (answer.progress.version !== listedVersion) enqueue(refreshList);
    } catch (error) {
      showFailure(card, text, error);
      if (current !== card) tell(`${card.caption.name} was not saved. ${error.message}`);
    }
  });
}

function showFailure(card, text, error) {
  const typing = current !== card && current && isEditing(current) ? current : null;
  if (!card.isConnected) list.prepend(card);
  if (error.caption) fill(card, error.caption);
  const problem = Object.assign(card.querySelector(".problem"), { hidden: false, textContent: error.message });
  if (error.caption) problem.append(` It now reads:\n${error.caption.text}`);
  if (error.caption && text !== null) {
    card.classList.add("conflict");
    problem.append("\nCtrl+Enter or Save replaces it with yours. Esc keeps it.");
  }
  if (text !== null) edit(card, text);
  if (typing) select(typing);
  else if (text === null) select(card);
}

/** Show the sheet's new contents, unless that would take away something that is still to be saved. */
const refreshList = () => !pending && !unsaved() && load();

function undo() {
  if (!undoable.length && !pending) return;
  save(async () => {
    if (!undoable.length) return;
    const change = undoable.pop();
    let answer;
    try {
      answer = await post("undo", { change });
    } catch (error) {
      if (error.message === UNREACHABLE) undoable.push(change);
      throw error;
    } finally {
      remember(null);
    }
    if (answer.count > 1) {
      await load();
      return tell(`The change to ${counted(answer.count)} was undone.`);
    }
    const [caption] = answer.captions;
    if (!cards.has(caption.key)) list.prepend(newCard(caption));
    fill(cards.get(caption.key), caption);
    select(cards.get(caption.key));
  });
}

function replace(event) {
  event.preventDefault();
  const request = { ...filter(), replacement: byId("replacement").value };
  if (!request.search) return byId("search").focus();
  save(async () => {
    const answer = await post("replace", request);
    remember(answer.change);
    byId("search").value = byId("replacement").value = "";
    await load();
    select(current);
    if (!current) document.activeElement.blur();
    tell(`Replaced in ${counted(answer.count)}.`);
  });
}

// Keys and controls

function onKey(event) {
  const { key, target } = event;
  if (event.isComposing || event.altKey) return; // Enter also confirms a word in a Chinese input method
  const hasModifier = event.ctrlKey || event.metaKey;
  let action;
  if (target.matches("textarea")) {
    // After a conflict, an Enter that was meant for the next caption must not overrule the other change.
    const isBlocked = event.repeat || (current.classList.contains("conflict") && !hasModifier);
    if (key === "Enter" && !event.shiftKey) action = () => isBlocked || saveEdit(current);
    if (key === "Escape") action = () => closeEditor(current);
  } else if (target.matches("input, select")) {
    if (key === "Escape" || (key === "Enter" && target.id !== "replacement")) {
      action = () => enqueue(() => (current ? select(current) : target.blur()));
    }
  } else if (hasModifier) {
    if (key === "z") action = undo;
  } else if (!(key === "Enter" && target.matches("button"))) {
    action = actionFor(key.toLowerCase(), event.repeat);
  }
  if (!action) return;
  event.preventDefault();
  action();
}

function actionFor(key, isHeldDown) {
  if (key === "/") return () => byId("search").select();
  if (key === "r") return () => byId(byId("search").value ? "replacement" : "search").select();
  if (key === "u") return undo;
  if (!current) return null;
  if (["arrowdown", "j", "s"].includes(key)) return () => move(current, 1);
  if (["arrowup", "k"].includes(key)) return () => move(current, -1);
  if (key === "e") return () => edit(current);
  if (isHeldDown) return null; // a key that is held down must not accept captions that nobody has seen
  if (key === "enter" || key === "a") return () => accept(current);
  const candidate = /^[1-9]$/.test(key) && current.caption.candidates[key - 1];
  return candidate ? () => accept(current, candidate) : null;
}

let isListOutdated = false;
function onFilterChange() {
  isListOutdated = true;
  enqueue(() => {
    if (!isListOutdated) return null; // one request serves several quick key presses
    isListOutdated = false;
    return load();
  });
}

/** After a visit to another tab or to a spreadsheet, show what was changed there. */
function onReturn() {
  enqueue(async () => {
    const shown = byId("left").textContent;
    const { progress } = await post("progress");
    if (progress.version !== listedVersion || byId("left").textContent !== shown) await refreshList();
  });
}

document.addEventListener("keydown", onKey);
for (const id of ["search", "show", "match-case", "whole-words"]) byId(id).oninput = onFilterChange;
byId("replace-form").onsubmit = replace;
byId("undo").onclick = undo;
byId("more").onclick = loadMore;
new IntersectionObserver(([entry]) => entry.isIntersecting && loadMore()).observe(byId("more"));
window.addEventListener("focus", onReturn);
window.addEventListener("beforeunload", (event) => {
  const isChanged = (card) => isEditing(card) && card.querySelector("textarea").value !== card.caption.text;
  if (pending || [...cards.values()].some(isChanged)) event.preventDefault();
});
remember(null);
enqueue(() => load().then(() => window.scrollTo(0, 0)));
