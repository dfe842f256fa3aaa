// Swaps in the frames that the server draws, and handles links, search and keys. It makes no markup of its own.

const root = document.documentElement;
const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const keys = /** @type {HTMLDialogElement} */ (document.getElementById("keys"));
const TYPING_PAUSE_MS = 80;

/** @type {EventSource | undefined} */
let stream;
/** @type {number | undefined} */
let typing;

/**
 * What makes a node the same one in the next frame.
 * @param {Node} node
 * @returns {string}
 */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.id} ${node.getAttribute("data-key")}` : node.nodeName;
}

/**
 * Makes `old` like `fresh` in place, so that focus, selection, scrolling and open sections stay.
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old instanceof HTMLInputElement && old !== document.activeElement) old.value = old.defaultValue;
  updateChildren(old, fresh);
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function updateChildren(old, fresh) {
  const known = Map.groupBy(old.childNodes, identity);
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = known.get(identity(child))?.shift();
    if (kept) update(kept, child);
    return kept ?? child;
  });
  for (const gone of [...known.values()].flat()) gone.remove();
  let next = old.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

/** @param {string} frame */
function show(frame) {
  const focused = document.activeElement;
  updateChildren(app, new DOMParser().parseFromString(frame, "text/html").body);
  // A row that moves loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = `${app.querySelector("[data-title]")?.getAttribute("data-title") ?? "Loading"} · Coracle`;
  root.dataset.link = "live";
}

/**
 * Follows the view that the address names. A hidden tab follows nothing, and so costs the cluster nothing.
 * @param {() => void} [onArrival] Called after the first frame.
 */
function follow(onArrival) {
  stream?.close();
  if (document.hidden) return;
  root.dataset.link = "loading";
  stream = new EventSource(`frames${location.search}`);
  stream.addEventListener("message", (event) => show(JSON.parse(event.data)));
  stream.addEventListener("message", () => onArrival?.(), { once: true });
  stream.addEventListener("error", () => (root.dataset.link = "lost"));
}

/** @param {string} text */
function search(text) {
  const query = new URLSearchParams(location.search);
  query.set("q", text);
  query.delete("page");
  history.replaceState(null, "", `?${query}`);
  follow();
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

/** @param {number} by How many rows or sections to move the focus. */
function step(by) {
  const stops = /** @type {HTMLElement[]} */ ([...app.querySelectorAll("[data-stop]")]);
  const here = stops.findIndex((stop) => stop === document.activeElement);
  stops[Math.max(0, here + by)]?.focus();
}

/** @param {Element} button */
async function copy(button) {
  await navigator.clipboard.writeText(button.previousElementSibling?.textContent ?? "");
  button.textContent = "Copied";
}

const toggleKeys = () => (keys.open ? keys.close() : keys.showModal());

/** @type {Record<string, ((button: Element) => unknown) | undefined>} */
const actions = { theme: switchTheme, keys: toggleKeys, copy };

/** @type {Record<string, (() => void) | undefined>} */
const shortcuts = {
  "/": () => app.querySelector("input")?.focus(),
  j: () => step(1),
  k: () => step(-1),
  w: () => document.getElementById("to-workloads")?.click(),
  n: () => document.getElementById("to-nodes")?.click(),
  t: switchTheme,
  "?": toggleKeys,
};

/** @type {Record<string, (() => void) | undefined>} */
const shortcutsInSearch = {
  ArrowDown: () => step(1),
  Enter: () => step(1),
  Escape: () => app.querySelector("input")?.blur(),
};

document.addEventListener("keydown", (event) => {
  const shortcut = (event.target instanceof HTMLInputElement ? shortcutsInSearch : shortcuts)[event.key];
  if (!shortcut || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  event.preventDefault();
  shortcut();
});

document.addEventListener("click", (event) => {
  const target = event.target instanceof Element ? event.target.closest("a[href], [data-action]") : null;
  if (!(target instanceof HTMLAnchorElement)) {
    if (target) actions[target.getAttribute("data-action") ?? ""]?.(target);
  } else if (!event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    clearTimeout(typing);
    history.pushState(null, "", target.href);
    follow(() => scrollTo(0, 0));
  }
});

document.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  if (target instanceof HTMLInputElement) typing = setTimeout(() => search(target.value), TYPING_PAUSE_MS);
});

addEventListener("popstate", () => follow());
document.addEventListener("visibilitychange", () => follow());

const theme = localStorage.getItem("theme");
if (theme) root.dataset.theme = theme;
follow();
