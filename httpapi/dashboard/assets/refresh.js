// Keeps #live up to date by patching it in place, so that focus, selected text
// and open forms survive.

const every = 2000;
// A page that is costly to draw is asked for less often.
const restPerEffort = 10;
const longestRest = 15000;
const slowAfter = 6000;
// A server works on a request for up to 25 s, as when its database is waking.
const patience = 30000;

// The page for an error has no #live. It is replaced once the error is over.
const live = document.getElementById("live");
const notice = document.getElementById("notice");
const pause = document.getElementById("pause");
let paused = false;
let trouble = "";
let updated = new Date();

// An open confirmation must go on naming the term that the user chose.
const pinned = (node) => node.nodeName === "DETAILS" && node.open;
// Output holds still while some of it is selected, or it is scrolled away from its end.
const beingRead = (node) =>
  node.classList.contains("scroller") &&
  (node.scrollTop < -2 || (!getSelection().isCollapsed && getSelection().containsNode(node, true)));
const alike = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  if (pinned(node) || beingRead(node) || node.isEqualNode(fresh)) return;
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }

  const unused = [...node.childNodes];
  const confirming = unused.find(pinned);
  const children = [...fresh.childNodes]
    .filter((child) => !(confirming && child.nodeName === "DETAILS"))
    .map((child) => {
      const i = unused.findIndex((old) => alike(old, child));
      if (i < 0) return child;
      const [old] = unused.splice(i, 1);
      patch(old, child);
      return old;
    });
  for (const old of unused) {
    if (old !== confirming) old.remove();
  }
  let at = node.firstChild;
  for (const child of children) {
    if (at === confirming) at = at.nextSibling;
    if (child === at) at = at.nextSibling;
    else node.insertBefore(child, at);
  }
}

// Only the browser knows the scheme and the path that a proxy has added.
function nameServer(page) {
  const server = page.getElementById("server");
  if (server) server.textContent = location.origin + document.querySelector(".brand").pathname.replace(/\/ui$/, "");
}

function say(news) {
  trouble = news;
  const asOf = `as of ${updated.toLocaleString()}.`;
  const text = paused ? `${trouble} Paused, ${asOf}`.trim() : trouble && `${trouble} This page is ${asOf}`;
  if (notice.textContent !== text) notice.textContent = text;
  live?.classList.toggle("stale", trouble !== "");
}

// Unlike a relative URL, this one never holds a password, which fetch refuses. It keeps to the output that is shown.
function address() {
  const url = new URL(location.origin + location.pathname + location.search);
  const output = document.querySelector(".scroller");
  const epoch = output && beingRead(output) ? output.dataset.epoch : document.getElementById("output")?.dataset.stay;
  if (epoch) url.searchParams.set("output", epoch);
  return url;
}

async function refresh() {
  let reply, html;
  const slow = setTimeout(() => say("The server is slow to answer."), slowAfter);
  try {
    reply = await fetch(address(), {
      headers: { Accept: "text/html" },
      signal: AbortSignal.timeout(patience),
    });
    html = await reply.text();
  } catch {
    return say("The server cannot be reached.");
  } finally {
    clearTimeout(slow);
  }
  if (paused) return;
  if (!live) return reply.ok ? location.reload() : say("");
  const page = new DOMParser().parseFromString(html, "text/html");
  const fresh = page.getElementById("live");
  if (!reply.ok || !fresh) {
    return say(`The server answered ${reply.status}. ${page.querySelector("main p")?.textContent ?? ""}`);
  }
  const focused = document.activeElement;
  nameServer(page);
  // The server drops old output, which may still be being read.
  const output = document.querySelector(".scroller");
  if (output && page.getElementById("output")?.dataset.stay) {
    page.getElementById("no-output")?.replaceWith(output.cloneNode(true));
  }
  patch(live, fresh);
  // A row that moves within its table takes the focus along.
  if (document.activeElement !== focused) document.getElementById(focused.id)?.focus({ preventScroll: true });
  updated = new Date();
  say("");
}

pause.hidden = false;
pause.addEventListener("click", () => {
  paused = !paused;
  pause.textContent = paused ? "Resume refresh" : "Pause refresh";
  say(trouble || (paused ? "" : "Refreshing."));
});

document.addEventListener("keydown", (event) => {
  const confirmation = document.querySelector("details[open]");
  if (event.key !== "Escape" || !confirmation) return;
  confirmation.open = false;
  confirmation.querySelector("summary").focus();
});

// A form that was closed, or that Back has brought back, starts afresh.
document.addEventListener("toggle", ({ target }) => target.open || target.querySelector("form").reset(), true);
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  for (const confirmation of document.querySelectorAll("details")) confirmation.open = false;
});

nameServer(document);
for (let rest = every;;) {
  await new Promise((resolve) => setTimeout(resolve, rest));
  const began = performance.now();
  if (!paused && !document.hidden) await refresh();
  rest = trouble ? every : Math.min(Math.max(every, restPerEffort * (performance.now() - began)), longestRest);
}
