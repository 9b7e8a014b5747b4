"use strict";
const STEPS_PER_SECOND = 8;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The rows that sum up others stay at the end, and so do cells without a number.
function sortBy(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = header.closest("table").tBodies[0], names = new Intl.Collator(undefined, { numeric: true });
  const compare = (first, second) => {
    if (!("value" in first.dataset)) return sign * names.compare(first.textContent, second.textContent);
    const [a, b] = [first, second].map((cell) => Number(cell.dataset.value));
    return isNaN(a) - isNaN(b) || sign * (a - b) || 0;
  };
  const rows = [...body.rows].sort((a, b) => compare(a.cells[header.cellIndex], b.cells[header.cellIndex]));
  for (const row of rows) body.append(row);
}

async function copy(button) {
  const status = button.parentNode.querySelector("[role=status]");
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
    status.replaceChildren("Copied.");
  } catch {
    // A page that is served without HTTPS has no clipboard.
    status.replaceChildren(element("textarea", { value: button.dataset.copy, ariaLabel: "Copy this" }));
    status.firstChild.select();
  }
}

function startPlayer(player, episodes) {
  const [choice, picture, text, moves, chances, button, slider, counter, note] =
    ["select", "img", "pre", "tbody", ".chances", ".play", "input", "output", ".note"].map((one) => player.querySelector(one));
  let timer = null;

  function show(wanted) {
    const episode = episodes[choice.selectedIndex], last = episode.frame_of.length - 1;
    const step = Math.max(0, Math.min(wanted, last)), frame = episode.frames[episode.frame_of[step]];
    Object.assign(slider, { max: last, value: step });
    counter.value = `step ${step} of ${last}`;
    note.textContent = episode.note;
    picture.hidden = episode.kind !== "picture";
    text.hidden = episode.kind !== "text";
    if (episode.kind === "picture") picture.src = frame;
    if (episode.kind === "text") text.textContent = frame;
    moves.replaceChildren(...episode.seats.map((seat) => element("tr", {},
      element("td", {}, seat.name),
      element("td", {}, seat.actions[step] ?? ""),
      element("td", { className: "number" }, seat.rewards[step] ?? ""),
      element("td", { className: "number" }, seat.returns[step]))));
    chances.replaceChildren(...episode.seats.filter((seat) => seat.chances[step]).flatMap((seat) => [
      element("p", { className: "note" }, `The softmax of the logits of seat ${seat.name}:`),
      ...seat.chances[step].map(([action, value]) => element("label", {},
        element("span", {}, action), element("meter", { value }), element("span", { className: "number" }, `${Math.round(100 * value)}%`)))]));
    if (step === last) pause();
  }

  function pause() {
    clearInterval(timer);
    [timer, button.textContent] = [null, "Play"];
  }

  function toggle() {
    if (timer !== null) return pause();
    if (slider.value === slider.max) show(0);
    timer = setInterval(() => show(slider.valueAsNumber + 1), 1000 / STEPS_PER_SECOND);
    button.textContent = "Pause";
  }

  button.onclick = toggle;
  slider.oninput = () => show(slider.valueAsNumber);
  choice.onchange = () => show(0);
  document.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === " " && event.target === player) toggle();
    else if (move && !event.altKey && !event.metaKey && !event.target.closest("select, input, textarea, .scrolls")) {
      pause();
      show(slider.valueAsNumber + move);
    } else return;
    event.preventDefault();
  });
  show(0);
}

for (const button of document.querySelectorAll("th button")) button.onclick = () => sortBy(button.parentNode);
for (const button of document.querySelectorAll("[data-copy]")) button.onclick = () => copy(button);
for (const link of document.querySelectorAll("td a")) {
  link.onclick = () => { document.querySelector(link.hash).parentNode.open = true; };
}
for (const player of document.querySelectorAll(".player")) {
  startPlayer(player, JSON.parse(player.nextElementSibling.textContent));
}
