// Fetches this page again and swaps it in, without disturbing what the reader is doing.

const REFRESH_MS = 5000;
const offline = document.getElementById("offline");
const all = (selector) => [...document.querySelectorAll(selector)];

let tapped; // the figure and the column whose values are shown

// Replaces all but the form, so that typing, the cursor and an open list are left alone.
function replaceAround(form, old, fresh) {
  if (old === form) return;
  const [inner, freshInner] = [old, fresh].map((parent) =>
    [...parent.children].find((child) => child.id === form.id || child.querySelector(`#${form.id}`)),
  );
  const nodes = [...fresh.childNodes];
  for (const node of [...old.childNodes]) if (node !== inner) node.remove();
  inner.before(...nodes.slice(0, nodes.indexOf(freshInner)));
  inner.after(...nodes.slice(nodes.indexOf(freshInner) + 1));
  replaceAround(form, inner, freshInner);
}

function showTapped() {
  for (const output of all(".tapped")) output.hidden = true;
  for (const column of all(".plot .chosen")) column.classList.remove("chosen");
  const figure = all("figure")[tapped?.figure];
  const column = figure?.querySelectorAll(".plot rect")[tapped.column];
  if (!column) return;
  column.classList.add("chosen");
  Object.assign(figure.querySelector(".tapped"), { hidden: false, textContent: column.textContent });
}

function showEnds() {
  for (const text of all("pre")) text.scrollTop = text.scrollHeight;
}

function swap(fresh) {
  const focusable = "a[href], button, summary, pre";
  const focused = all(focusable).indexOf(document.activeElement);
  const scrolledBack = all("pre").filter((text) => text.scrollHeight - text.scrollTop - text.clientHeight > 4);
  const kept = [
    ...all("details").map(({ id, open }) => ({ id, open })),
    ...scrolledBack.map(({ id, scrollTop }) => ({ id, scrollTop })),
  ];
  const { scrollX, scrollY } = window;
  const [page, freshPage] = [document, fresh].map((one) => one.getElementById("page"));
  const form = document.querySelector("form:focus-within, form[data-edited]");
  if (form && fresh.getElementById(form.id)) replaceAround(form, page, freshPage);
  else page.replaceWith(freshPage);
  showTapped();
  document.title = fresh.title;
  showEnds();
  for (const state of kept) Object.assign(document.getElementById(state.id) ?? {}, state);
  all(focusable)[focused]?.focus({ preventScroll: true });
  scrollTo(scrollX, scrollY);
}

// Returns what stands in the way, if anything does.
async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.status === 401) return "The service has restarted, or its token has changed. Reload to give the token.";
    if (response.status >= 500) return fresh.querySelector("h1 + p").textContent;
    const isSelecting = !getSelection().isCollapsed && !document.activeElement.matches("input");
    document.querySelector(".live")?.classList.toggle("paused", isSelecting);
    if (!isSelecting) swap(fresh);
  } catch {
    return "The service does not answer. It leaves after a minute without work; “htco serve” keeps it up.";
  }
}

async function keepFresh() {
  const began = performance.now();
  if (!document.hidden) {
    const obstacle = await refresh();
    offline.hidden = !obstacle;
    offline.textContent = obstacle ? `Not up to date. ${obstacle}` : "";
  }
  // However slow a page is, one tab takes at most a tenth of the service's time.
  setTimeout(keepFresh, Math.min(60000, Math.max(REFRESH_MS, 10 * (performance.now() - began))));
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  const code = target.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code); // plain HTTP has no clipboard, except on localhost
  }
});
document.addEventListener("pointerdown", ({ target, clientX }) => {
  const figure = target.closest(".plot")?.closest("figure");
  if (!figure) return;
  // The nearest column, since one can be narrower than a finger.
  const away = [...figure.querySelectorAll(".plot rect")]
    .map((column) => column.getBoundingClientRect())
    .map(({ left, right }) => Math.max(left - clientX, clientX - right));
  tapped = { figure: all("figure").indexOf(figure), column: away.indexOf(Math.min(...away)) };
  showTapped();
});
document.addEventListener("input", ({ target }) => target.form?.toggleAttribute("data-edited", true));
document.addEventListener("submit", ({ target }) => target.removeAttribute("data-edited"));
document.addEventListener("change", ({ target }) => {
  if (target.matches("select, [type=checkbox]")) target.form.requestSubmit();
});

showEnds();
setTimeout(keepFresh, REFRESH_MS);
