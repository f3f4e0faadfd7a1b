// A view is { matches, caption, picture, time }. Each history entry holds its own, so Back shows what was there before.
const ids = ["query", "file", "caption", "busy", "error", "results", "match"];
const [query, file, caption, busy, error, results, template] = ids.map((id) => document.getElementById(id));
const PREVIEW_SIDE = 256;
let shown = null;
let latestSearch = 0;

// The time keeps the browser from reusing the thumbnail of a file that has been replaced since.
const thumbnail = (path, time) => `thumbnail?${new URLSearchParams({ path, time })}`;
const likeCaption = (name) => `Most like ${name}. A smaller distance is a closer match.`;
const pathIn = (hash) => new URLSearchParams(hash.slice(1)).get("path");

// Ends the wait. An empty message clears the last one.
function settle(message) {
  busy.hidden = true;
  error.textContent = message;
  error.hidden = !message;
}

async function ask(address, options) {
  const answer = await fetch(address, options)
    .then((response) => response.json())
    .catch(() => ({ error: "The server gave no answer. Is “dvcsh images serve” still running at this address?" }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

async function markMissing(image) {
  image.hidden = true;
  image.nextElementSibling.hidden = false;
  const answer = await fetch(image.src).then((response) => response.json()).catch(() => null);
  if (answer && image.isConnected && error.hidden && busy.hidden) settle(answer.error);
}

function card({ path, label, distance }, time) {
  const item = template.content.cloneNode(true);
  Object.assign(item.querySelector("a"), { href: `#${new URLSearchParams({ path })}`, title: path });
  item.querySelector("img").src = thumbnail(path, time);
  item.querySelector(".label").textContent = label;
  item.querySelector(".distance").textContent = distance === null ? "" : +distance.toFixed(3);
  item.querySelector("small").textContent = path.split("/").pop();
  return item;
}

function draw(view) {
  shown = view;
  query.hidden = !view.picture;
  if (view.picture) query.src = view.picture;
  caption.textContent = view.caption;
  results.replaceChildren(...view.matches.map((match) => card(match, view.time)));
  settle("");
}

async function sampleView() {
  return { matches: await ask("sample"), caption: "Some of the indexed images.", time: Date.now() };
}

async function similarView(path) {
  const matches = await ask(`similar?${new URLSearchParams({ path })}`);
  const time = Date.now();
  return { matches, caption: likeCaption(path), picture: thumbnail(path, time), time };
}

async function uploadView(photo) {
  // Checked here too, since a browser may not read the answer to an upload that the server breaks off.
  if (photo.size > file.dataset.maxBytes) throw new Error(file.dataset.tooLarge);
  const body = await photo.arrayBuffer().catch(() => {
    throw new Error("This cannot be opened. Choose one photo, not a folder.");
  });
  const matches = await ask("search", { method: "POST", body });
  const picture = await preview(photo).catch(() => null); // browsers cannot draw every format that the server reads
  return { matches, caption: likeCaption(photo.name), picture, time: Date.now() };
}

// The middle of the photo, small enough for a history entry.
async function preview(photo) {
  const image = await createImageBitmap(photo);
  const canvas = Object.assign(document.createElement("canvas"), { width: PREVIEW_SIDE, height: PREVIEW_SIDE });
  const side = Math.min(image.width, image.height);
  const [left, top] = [(image.width - side) / 2, (image.height - side) / 2];
  canvas.getContext("2d").drawImage(image, left, top, side, side, 0, 0, PREVIEW_SIDE, PREVIEW_SIDE);
  return canvas.toDataURL();
}

// Shows a view once it has arrived, in a new history entry if it has an address. A failure changes only the message.
async function show(arriving, address) {
  const turn = ++latestSearch;
  settle("");
  busy.hidden = false;
  try {
    const view = await arriving;
    if (turn !== latestSearch) return;
    if (address) history.pushState(view, "", address);
    else history.replaceState(view, "");
    draw(view);
    if (address) scrollTo(0, 0);
  } catch ({ message }) {
    // A link that fails would leave an empty page, with nothing to click.
    const fallback = shown ? null : await sampleView().catch(() => null);
    if (turn !== latestSearch) return;
    if (fallback) draw(fallback);
    if (!address && shown) history.replaceState(shown, "");
    settle(message);
  }
}

// Draws at once where it can, so that the browser finds the page at its full height when it restores the scroll position.
function followHistory(view) {
  const path = pathIn(location.hash);
  latestSearch++;
  if (view) draw(view);
  else show(path ? similarView(path) : sampleView());
}

function searchFor(photo) {
  if (photo) show(uploadView(photo), "#upload");
}

query.addEventListener("error", () => (query.hidden = true));
results.addEventListener("error", (event) => markMissing(event.target), { capture: true });
results.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  show(similarView(pathIn(link.hash)), link.hash);
});
file.addEventListener("change", () => {
  searchFor(file.files[0]);
  file.value = "";
});
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.documentElement.classList.toggle("dragging", type === "dragover");
    if (type === "drop") searchFor(event.dataTransfer.files[0]);
  });
}
addEventListener("popstate", (event) => followHistory(event.state));

// Reloading searches again, except for an upload, whose photo is not kept.
const searchesAgain = performance.getEntriesByType("navigation")[0]?.type === "reload" && location.hash !== "#upload";
followHistory(searchesAgain ? null : history.state);
